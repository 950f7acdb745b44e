"""The example in examples/support_desk, run as its README says."""

import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

from tests.harness.processes import until
from toolq.testing import Turn, call, run_inline

EXAMPLE = Path(__file__).parents[1] / "examples" / "support_desk"


def start_desk(stack, typed):
    message = stack.model.script(
        call("look_up_order", order_id="A-1042"),
        lambda told: call("refund", order_id="A-1042", amount=json.loads(told[0])["paid"]),
        Turn(text=lambda told: f"We have refunded {json.loads(told[1])['refunded']} euros.", pace=0.02),
    )
    keyboard, typist = os.pipe()
    os.write(typist, typed)
    os.close(typist)
    with open(keyboard) as stdin:
        command = [sys.executable, EXAMPLE / "desk.py", "customer-7", message]
        return subprocess.Popen(command, env=stack.env, stdin=stdin, stdout=subprocess.PIPE, text=True)


def output_of(desk):
    try:
        output = desk.communicate(timeout=90)[0]
    finally:
        desk.kill()
    assert desk.returncode == 0, output
    return output


def test_one_refund_goes_out_though_a_worker_is_killed_and_the_customer_writes_twice(deploy, postgres):
    stack = deploy(postgres.new_database(), tools=EXAMPLE / "tools.py", TOOLQ_LEASE_SECONDS=3)
    desk = start_desk(stack, b"y\n")
    [lookup] = until(lambda: stack.get("/v1/tool-calls", status="in_progress")["data"])
    stack.workers[0].signal_all(signal.SIGKILL)
    stack.start_worker()

    first = output_of(desk)
    attempts = stack.get(f"/v1/tool-calls/{lookup['id']}")["attempts"]
    assert [(attempt["error"] or {}).get("code") for attempt in attempts] == ["worker_lost", None]
    assert 'Over 50 euros. Approve refund {"order_id": "A-1042", "amount": 119.9}?' in first
    assert first.endswith("We have refunded 119.9 euros.\n")

    second = output_of(start_desk(stack, b""))
    assert "Approve" not in second and second.endswith("We have refunded 119.9 euros.\n")
    refunds = (stack.folder / "refunds.jsonl").read_text().splitlines()
    assert list(map(json.loads, refunds)) == [{"order_id": "A-1042", "refunded": 119.9}]


def test_a_stranger_is_refused_and_a_refunded_order_gets_no_voucher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(EXAMPLE / "tools.py"))
    tools = [names["refund"], names["give_voucher"]]
    turns = [call(name, order_id="A-1044", amount=9.5) for name in ("refund", "give_voucher")]
    codes = {
        user: [each.error and each.error.code for each in run_inline(tools, *turns, user=user).tool_calls]
        for user in ("customer-8", "customer-7")
    }
    assert codes == {"customer-8": ["not_found"] * 2, "customer-7": [None, "duplicate_call"]}
    assert len((tmp_path / "refunds.jsonl").read_text().splitlines()) == 1
    second = run_inline(tools, *turns, user="customer-7").tool_calls[1]
    assert "`refund` happens once" in second.error.message
