"""The views, through a real orchestrator and worker."""

import pytest
from shop.models import Complaint, Refund

from toolq import Client
from toolq.testing import call


@pytest.mark.django_db(transaction=True)  # the worker sees only what is committed
def test_a_customer_asks_for_a_refund(order, client, toolq_stack, monkeypatch):
    stack = toolq_stack("shop.tools")
    monkeypatch.setenv("TOOLQ_URL", stack.url)
    message = stack.model.script(call("refund", order_id=order.id, amount=20), "It is on its way.")
    client.force_login(order.customer)

    reply = client.post("/support/", {"message": message})

    assert reply.json()["answer"] == "It is on its way."
    assert Refund.objects.get().amount == 20


@pytest.mark.django_db(transaction=True)
def test_a_complaint_and_its_job_commit_together(order, client, toolq_stack, monkeypatch):
    stack = toolq_stack("shop.tools")
    monkeypatch.setenv("TOOLQ_URL", stack.url)
    stack.model.script("We are sorry.", prompt=f"About order {order.id}: It broke.")
    client.force_login(order.customer)

    client.post(f"/orders/{order.id}/complaints/", {"message": "It broke."})

    with Client() as toolq:
        assert toolq.wait(Complaint.objects.get().job_id).output == "We are sorry."
