"""Headless Chromium, kept off the network."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.harness.services import program

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]


@contextmanager
def chromium():
    executable = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=FLAGS)


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
