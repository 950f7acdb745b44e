"""One deployment with keys. Each test has a tenant of its own, and so an empty console."""

from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import Stack
from tests.orchestrator.console.browser import SIZE, launch_chromium, sign_in

TENANTS = 80
FLOWER = "http://127.0.0.1:5555/flower"  # only ever read from a link
MODELS = """
[providers.own]
base_url = "{url}"

[models.priced]
provider = "own"
price = {{ input = 10_000, output = 10_000 }}

[models.missing]
provider = "own"
fallback = ["priced"]
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def chromium():
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        yield browser


@pytest.fixture(scope="package")
def tab(chromium):
    """Shared, since a new one costs more than most tests do."""
    return chromium.new_page(reduced_motion="reduce")


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    keys = [
        f"team{number}:secret-{number}{suffix}"
        for number in range(TENANTS)
        for suffix in ("", "-read:read", "-approve:approve", "-submit:submit", "-admin:admin")
    ]
    settings = {
        "TOOLQ_API_KEYS": ",".join(keys),
        "TOOLQ_FLOWER_URL": FLOWER,
        "PYTHONPATH": Path(__file__).parents[3],
    }
    with closing(Stack(tmp_path_factory.mktemp("console"), redis=False, **settings)) as stack:
        models = stack.folder / "models.toml"
        models.write_text(MODELS.format(url=stack.model.url))
        stack.env["TOOLQ_MODELS_FILE"] = str(models)
        stack.start(workers=0).start_worker(stack.tools, Path(__file__).with_name("tools.py"))
        stack.await_workers(1)
        yield stack, iter(range(TENANTS))


@pytest.fixture
def next_tenant(deployment):
    stack, tenants = deployment

    def switch():
        stack.key = f"secret-{next(tenants)}"
        stack.api.headers["authorization"] = f"Bearer {stack.key}"
        return stack

    return switch


@pytest.fixture
def site(next_tenant):
    return next_tenant()


@pytest.fixture
def page(tab):
    """A test fails on any script error, policy violation or dialog, and on a key in an address."""
    faults = []

    def logged(message):
        # Chromium logs every refused request, which tests of errors make on purpose.
        refused = message.text.startswith("Failed to load resource") and "/v1/" in message.location["url"]
        if message.type == "error" and not refused:
            faults.append(message.text)

    listeners = {
        "console": logged,
        "pageerror": lambda error: faults.append(error.stack),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda request: "secret" in request.url and faults.append(request.url),
    }
    tab.set_viewport_size(SIZE)
    tab.mouse.move(0, 0)
    tab.context.set_offline(False)
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    tab.unroute_all()
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    if (last := tab.url) != "about:blank":
        tab.evaluate("sessionStorage.clear(), localStorage.clear()")
        tab.goto("about:blank")
    assert "secret" not in last
    assert faults == []


@pytest.fixture
def visit(site, page):
    """Opens a page of the console, signing in the first time."""

    def open_page(path, scope=None):
        first = page.url == "about:blank"
        page.goto(f"{site.url}/#/{path}")
        if first:
            sign_in(page, f"{site.key}-{scope}" if scope else site.key)
        expect(page.get_by_role("navigation", name="Pages")).to_be_visible()

    return open_page
