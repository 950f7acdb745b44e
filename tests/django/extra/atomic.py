"""What the clients do in an atomic block, where toolq has a database of its own."""

from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

from toolq import ApiError, AsyncClient, Client


@pytest.mark.django_db(transaction=True)
def test_only_what_commits_is_sent(toolq_stack):
    stack = toolq_stack("shop.tools")
    prompt = stack.model.script("Hello.")

    async def submit():
        async with AsyncClient(stack.url) as client:
            return await client.submit(prompt)

    with Client(stack.url) as client:
        with transaction.atomic():
            kept, refused = client.submit(prompt), client.submit(prompt, agent="nobody")
            with suppress(ZeroDivisionError), transaction.atomic():
                dropped = [client.submit(prompt), async_to_sync(submit)()]
                raise ZeroDivisionError
            for method in (client.run, client.call):
                with pytest.raises(RuntimeError, match="non_atomic_requests"):
                    method("x")
        assert (client.wait(kept).output, client.get(refused).error.code) == ("Hello.", "unknown_agent")
        for job in dropped:
            with pytest.raises(ApiError, match="no job"):
                client.get(job)


@pytest.mark.django_db
def test_a_tests_own_transaction_is_no_atomic_block(toolq_stack):
    stack = toolq_stack("shop.tools")
    with Client(stack.url) as client:
        assert client.run(stack.model.script("Hello.")).output == "Hello."
