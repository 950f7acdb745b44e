"""Pictures of every page of a small shop's console:

python -m tests.orchestrator.console.screenshots FOLDER [light] [dark] [phone]

In docs/images, console.png is job-light.png, and decision.png is decision-light.png.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.harness import Stack, until
from tests.orchestrator.console.browser import launch_chromium, review, sign_in
from toolq.testing import HttpError, Turn, call

LOOKS = {
    "light": {"viewport": {"width": 1360, "height": 790}, "device_scale_factor": 1.5},
    "dark": {"viewport": {"width": 1360, "height": 800}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}


def fill(stack):
    """Gives the job that shows the most."""

    def run(prompt, *turns, wait=30, **fields):
        job = stack.post("/v1/jobs", input=stack.model.script(*turns, prompt=prompt), **fields)
        return stack.wait(job, wait)

    run("Where is order A-0977?", call("get_order", order_id="A-0977"), "It was delivered on Monday.")
    run("Summarise yesterday's returns.", HttpError(400, {"error": {"message": "The model does not exist."}}))
    run("Send the invoice again.", call("send_email", to="full@example.com", subject="Invoice"), "Unsure.")
    kettle = "The kettle from order A-1038 leaks. Please refund it."
    first = run(kettle, call("refund", order_id="A-1038", amount=39.9), user="customer-311")
    same = {"conversation_id": first["conversation_id"], "user": "customer-311", "if_busy": "steer"}
    stack.post("/v1/jobs", input="If you have a new one in stock, I would rather have that.", **same)
    run("What is near me?", call("locate", precise=True), tools=[{"name": "locate"}])
    run("Is the grinder in stock?", HttpError(503, headers={"retry-after": "50"}), wait=0)
    stack.api.put("/v1/schedules/weekly", json={"cron": "0 8 * * MON", "job": {"input": "Sum up the week."}})
    look = [call("get_order", order_id="A-1042"), call("track_parcel", order_id="A-1042")]
    job = run(
        "My order A-1042 never arrived. Can I have my money back?",
        Turn(calls=look, delay=0.7),
        Turn(
            text="The carrier has lost it.", calls=call("refund", order_id="A-1042", amount=84.5), delay=0.8
        ),
        Turn(calls=call("send_email", to="customer@example.com", subject="Your refund"), delay=0.6),
        Turn(text="I'm sorry: your parcel was lost. I have refunded €84.50 and sent a receipt.", delay=0.9),
        conversation_id="support-1042",
        user="customer-207",
    )
    time.sleep(2.5)  # as a person would take
    stack.post(f"/v1/tool-calls/{job['tool_calls'][-1]['id']}/approve", by="support-lead")
    return until(lambda: stack.job(job)["status"] == "completed" and job)


def photograph(stack, page, job, save):
    def shoot(name):
        page.wait_for_timeout(900)
        page.mouse.move(0, 0)
        save(name)

    page.goto(stack.url)
    shoot("signin")
    sign_in(page, stack.key)
    shoot("jobs")
    for name in ("job", "inbox", "scheduled", "agents", "tools", "models", "spending", "audit", "try"):
        path = f"jobs/{job['id']}" if name == "job" else name
        page.goto(f"{stack.url}/#/{path}")
        shoot(name)
        if name == "job":
            page.locator(".call summary").nth(2).click()
            shoot("call")
        if name == "inbox":
            review(page)
            shoot("decision")
    turns = (
        call("get_order", order_id="A-7"),
        Turn(text="I can.", calls=call("refund", order_id="A-7", amount=35)),
    )
    page.get_by_label("Message").fill(stack.model.script(*turns, prompt="Can you refund order A-7?"))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Review").wait_for()
    shoot("chat")
    page.get_by_role("link", name="Open the job").click()
    shoot("waiting")
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    page.get_by_role("link", name="API reference").click()
    page.locator("summary").nth(1).click()
    shoot("docs")


def main(output, looks):
    tools = Path(__file__).with_name("shop.py")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(
            Stack(folder, tools=tools, TOOLQ_API_KEYS="acme:for-the-screenshots:submit+approve+admin")
        ) as stack,
        sync_playwright() as playwright,
        launch_chromium(playwright) as browser,
    ):
        job = fill(stack.start())
        for look in looks or LOOKS:
            page = browser.new_page(**LOOKS[look])
            page.on("pageerror", lambda error: print(error.stack, file=sys.stderr))
            photograph(stack, page, job, lambda name: page.screenshot(path=output / f"{name}-{look}.png"))  # noqa: B023
            page.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
