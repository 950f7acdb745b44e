"""More tests for the example shop's own pytest run, where this is tests/test_isolation.py."""

import pytest
from django.contrib.auth.models import Group
from shop import probes

from toolq.core.errors import SetupError
from toolq.testing import call, run_inline


@pytest.fixture(scope="module")
def stack(toolq_stack):
    return toolq_stack("shop.probes")


@pytest.mark.django_db
def test_inline_tools_share_the_tests_transaction_be_they_async_or_not():
    Group.objects.create(name="a")
    tools = [probes.add_group, probes.add_group_async]
    job = run_inline(tools, call("add_group", name="b"), call("add_group_async", name="c"))
    assert [each.result["names"] for each in job.tool_calls] == [["a", "b"], ["a", "b", "c"]]
    assert Group.objects.count() == 3


@pytest.mark.django_db(transaction=True)
def test_a_stack_works_on_the_test_database(stack):
    Group.objects.create(name="a")
    assert stack.run(call("add_group", name="b")).tool_calls[0].result["names"] == ["a", "b"]
    assert Group.objects.count() == 2


@pytest.mark.django_db
def test_a_stack_is_refused_a_database_in_a_transaction(stack):
    with pytest.raises(SetupError, match=r"in a transaction.*transaction=True"):
        stack.run(call("count_in", alias="default"))


@pytest.mark.django_db(transaction=True, databases=["default", "in_memory"])
@pytest.mark.parametrize(("alias", "reason"), [("in_memory", "memory"), ("untested", "no test database")])
def test_a_stack_is_refused_a_database_that_it_cannot_share(stack, alias, reason):
    with pytest.raises(SetupError, match=reason):
        stack.run(call("count_in", alias=alias))


@pytest.mark.django_db
def test_a_stack_sends_no_task_or_mail_and_a_tool_with_no_query_works_in_any_test(stack):
    broker, mail = stack.run(call("addresses")).tool_calls[0].result
    assert broker == "memory://test" and "locmem" in mail
