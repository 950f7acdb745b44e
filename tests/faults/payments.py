"""In a chaos run, a customer whose payments meet caps, approvers, lost replies and pauses."""

import time
from collections import Counter
from contextlib import suppress

import httpx2

from tests.faults.load import FINAL, PATIENCE, Customer, count_starts, read_ledger
from tests.harness import unique


class PayingCustomer(Customer):
    def shop(self, closing_time):
        """Gives each ended call, with the time until which its tool was paused."""
        paid = []
        with httpx2.Client(timeout=5, trust_env=False) as self._http:
            while not closing_time.is_set():
                self._give_up_at, paused_until = time.monotonic() + 2 * PATIENCE, 0
                if pauses := self._dice.random() < 0.3:
                    self._ask("POST", "/v1/tools/transfer/pause")
                payee = unique()
                calls = [self._submit(payee) for _ in range(4)]
                if pauses:
                    closing_time.wait(2)
                    paused_until = time.time()
                    self._ask("POST", "/v1/tools/transfer/resume")
                paid += [(self._decide_and_wait(each), paused_until) for each in calls]
        return paid

    def _submit(self, payee):
        arguments = {"key": unique(), "payee": payee, "amount": self._dice.choice([30, 45, 45, 90])}
        body = {
            "name": "transfer",
            "arguments": arguments | {"loses_reply": self._dice.random() < 0.3},
            "user": "paying",
        }
        return self._ask("POST", "/v1/tool-calls", json=body, headers={"idempotency-key": unique()})

    def _decide_and_wait(self, call):
        path, approves = f"/v1/tool-calls/{call['id']}", self._dice.random() < 0.7
        with suppress(TimeoutError):  # the audit counts it as lost
            while call["status"] not in FINAL:
                if call["status"] == "awaiting_approval":
                    person = {"by": f"person-{len(call['approvals'])}", "roles": ["finance"]}
                    with suppress(AssertionError):  # a decision that is sent again may find the next question
                        self._ask("POST", f"{path}/{'approve' if approves else 'reject'}", json=person)
                time.sleep(0.2)
                call = self._ask("GET", path)
        return call


def audit_payments(site, paid):
    ledger = read_ledger(site)
    starts, payments = count_starts(ledger), {entry["key"]: entry for entry in ledger if "payee" in entry}
    ended = {call_id for (call_id,) in site.sql("SELECT call_id FROM toolq_audit WHERE kind = 'call.ended'")}
    wrong, unapproved = [], Counter()
    for call, paused_until in paid:
        key = call["arguments"]["key"]
        faults = {"is lost": call["status"] not in FINAL, "has no audit entry": call["id"] not in ended}
        faults["has a false outcome"] = not call["resolvable"] and (call["status"] == "completed") != (
            key in payments
        )
        if payment := payments.get(key):
            faults["was paid twice"] = starts[key] > 1
            faults["started in a pause"] = payment["at"] < paused_until
            faults["had too few approvers"] = payment["amount"] > 80 and len(set(payment["approvers"])) < 2
            unapproved[payment["payee"]] += 0 if payment["approvers"] else payment["amount"]
        wrong += [f"{call['id']} {fault}" for fault, is_so in faults.items() if is_so]
    wrong += [f"{payee} got {total} with no approval" for payee, total in unapproved.items() if total > 100]
    return {"wrong payments": wrong if payments else ["none was made"]}
