"""Browsers, kept off the network, and one small way to drive any of them."""

from contextlib import contextmanager, suppress

import httpx2
from playwright.sync_api import Error as PlaywrightError

from tests.harness.processes import Process, free_port, until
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
SIZE = {"width": 1200, "height": 700}


def find_chromium():
    """The headless shell is the same engine with no browser's interface around it, and costs far less."""
    return program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def launch_chromium(playwright):
    """With the back/forward cache, as people have it. Playwright would turn that off."""
    return playwright.chromium.launch(
        executable_path=find_chromium(),
        args=FLAGS,
        ignore_default_args=["--disable-back-forward-cache"],
    )


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def return_to_tab(page):
    """The console then reads its data at once, which spares a test the wait for its next refresh."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def review(page, index=0):
    """From a list of calls to the page on which one is decided."""
    page.get_by_role("link", name="Review").nth(index).click()
    return page.get_by_role("article")


class Window:
    """A pointer and a keyboard that, unlike Playwright's locators, never follow a button that has moved."""

    def text(self, selector="body"):
        read = f"document.readyState === 'complete' && document.querySelector({selector!r})?.innerText"
        return self.run(read) or ""

    def shows(self, text, selector="body"):
        with suppress(AssertionError):  # the one below says more
            until(lambda: text in self.text(selector), 30)
        assert text in self.text(selector), self.text()

    def point_at(self, label, within="body"):
        """Rest the pointer on a link, button or field, once that can be clicked."""
        find = f"""(() => {{
            const all = document.querySelectorAll({within!r} + " :is(a, button, label)");
            const found = [...all].find((each) => each.textContent.includes({label!r}));
            if (!found) return null;
            found.scrollIntoView({{block: "nearest"}});
            const box = found.getBoundingClientRect();
            const point = [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)];
            return found.contains(document.elementFromPoint(...point)) ? point : null;
        }})()"""
        self.move(*until(lambda: self.run(find), 30))

    def press(self, label, within="body"):
        self.point_at(label, within)
        self.click()

    def sign_in(self, key):
        self.press("API key")
        self.type(key)
        self.press("Sign in")
        self.shows("Sign out")


class PlaywrightWindow(Window):
    def __init__(self, page):
        self.open, self.type, self.move = page.goto, page.keyboard.type, page.mouse.move
        self._page = page

    def run(self, expression):
        try:
            return self._page.evaluate(expression)
        except PlaywrightError as error:
            if "navigat" not in error.message:
                raise
            return None  # between two pages

    def back(self):
        self.run("setTimeout(() => history.back())")  # `go_back` awaits a load, which a cached page skips

    def click(self):
        self._page.mouse.down()
        self._page.mouse.up()


class WebDriverWindow(Window):
    def __init__(self, session):
        self._session = session

    def open(self, url):
        self._send("url", url=url)

    def run(self, expression):
        return self._send("execute/sync", script=f"return ({expression})", args=[])

    def back(self):
        self._send("back")

    def move(self, x, y):
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}])

    def click(self):
        self._act("pointer", [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")])

    def type(self, text):
        self._act("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def _act(self, device, actions):
        self._send("actions", actions=[{"type": device, "id": device, "actions": actions}])

    def _send(self, command, **body):
        reply = self._session.post(command, json=body)
        assert reply.is_success, reply.text
        return reply.json()["value"]


@contextmanager
def over_webdriver(browser, folder):
    """The system's `firefox` or `webkit`. Playwright can drive only its own builds of them."""
    port = free_port()
    if browser == "firefox":
        mouse = 6  # a fine pointer that hovers; headless, it would say that it has none
        prefs = {"network.dns.disabled": True, "ui.primaryPointerCapabilities": mouse}
        options = {"args": ["-headless"], "prefs": prefs}
        command, wanted = [program("geckodriver")], {"moz:firefoxOptions": options}
    else:  # WebKitGTK has no headless mode
        command, wanted = [program("xvfb-run"), "--auto-servernum", program("WebKitWebDriver")], {}
    driver = Process([*command, f"--port={port}"], folder / "driver.log")
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as session:
            until(lambda: session.get("status").is_success)
            started = session.post("session", json={"capabilities": {"alwaysMatch": wanted}})
            assert started.is_success, started.text
            session.base_url = session.base_url.join(f"session/{started.json()['value']['sessionId']}")
            session.post("window/rect", json=SIZE).raise_for_status()
            yield WebDriverWindow(session)
    finally:
        driver.destroy()
