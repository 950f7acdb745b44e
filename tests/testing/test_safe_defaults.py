"""Which calls are repeated and which values name one effect, for tools as people first write them."""

import datetime
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import celery
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, StringConstraints

from toolq import ApprovalRequired, ToolError, tool
from toolq.testing import call, run_inline


def ask_a_person() -> None:
    raise ApprovalRequired("It is large.")


def codes(job):
    return [each.error and each.error.code for each in job.tool_calls]


def pay_and_raise(error, *turns, **options):
    payments = []

    @tool(**options)
    def pay(order: str) -> None:
        payments.append(order)
        raise error

    return run_inline([pay], *turns or [call("pay", order="A-1")], approve=True), len(payments)


@pytest.mark.parametrize(
    ("options", "code", "starts"),
    [
        ({}, "tool_failed", 1),
        ({"check": lambda: None}, "tool_failed", 1),
        ({"read_only": True}, "tool_failed", 3),
        ({"cache_ttl": 60}, "tool_failed", 3),
        ({"retries": 2}, "tool_failed", 3),
        ({"backoff": 1, "approval": True, "once_per": ["order"]}, "tool_failed", 3),
        ({"approval": True}, "outcome_unknown", 1),
        ({"check": ask_a_person}, "outcome_unknown", 1),
        ({"once_per": ["order"], "isolated": False}, "outcome_unknown", 1),
        ({"once_per": lambda order: order}, "outcome_unknown", 1),
        ({"at_most_once": True, "retries": 2, "read_only": True}, "outcome_unknown", 1),
    ],
)
def test_a_call_that_may_have_acted_is_repeated_only_if_its_tool_allows_it(options, code, starts):
    job, payments = pay_and_raise(OSError(), **options)
    assert (codes(job), payments) == ([code], starts)
    assert ("taken effect" in job.tool_calls[0].error.message) == (starts == 1)


@pytest.mark.parametrize(
    ("options", "starts"), [({}, 3), ({"approval": True}, 3), ({"at_most_once": True}, 1)]
)
def test_a_tool_that_asks_for_a_retry_gets_one(options, starts):
    job, payments = pay_and_raise(ToolError("Busy.", code="busy", retry=True), **options)
    assert (codes(job), payments) == (["busy"], starts)


def test_a_celery_task_is_repeated_only_by_its_own_retry():
    @tool(approval=True)
    @celery.Celery(set_as_current=False).task(autoretry_for=[TimeoutError], shared=False)
    def ship(slow: bool) -> None:
        raise TimeoutError if slow else KeyError

    job = run_inline([ship], [call("ship", slow=True), call("ship", slow=False)], approve=True)
    assert [len(each.attempts) for each in job.tool_calls] == [3, 1]


def test_the_model_cannot_repeat_a_call_whose_outcome_is_unknown():
    job, payments = pay_and_raise(OSError(), *[call("pay", order="A-1")] * 3, approval=True)
    first, *repeats = job.tool_calls
    assert payments == 1 and [each.duplicate_of for each in repeats] == [first.id] * 2


class Line(BaseModel):
    sku: str
    tags: set[int]


@pytest.mark.parametrize(
    ("kind", "first", "same", "other"),
    [
        (str, "A-1", "a-1 ", "A1"),
        (Annotated[str, AfterValidator(lambda text: text.replace("-", ""))], "A-1", "a1", "A2"),
        (datetime.datetime, "2027-03-01T08:00:00Z", "2027-03-01T09:00:00+01:00", "2027-03-01T09:00:00Z"),
        (Line, {"sku": "X", "tags": [1, 9]}, {"sku": "x", "tags": [9, 1]}, {"sku": "x", "tags": [1]}),
        (SecretStr, "one", "ONE", "two"),
    ],
)
def test_once_per_compares_the_values_that_the_tool_receives(kind, first, same, other):
    @tool(once_per=["for"], check=ask_a_person)
    def book(what: Annotated[kind, Field(alias="for")]) -> str:
        return "booked"

    job = run_inline([book], *(call("book", **{"for": each}) for each in (first, same, other)), approve=True)
    assert [each.duplicate_of for each in job.tool_calls] == [None, job.tool_calls[0].id, None]


class Item(BaseModel):
    price: Decimal | None


SPELLINGS = pytest.mark.parametrize(
    ("kind", "first", "same", "other"),
    [
        (Decimal, 60, "60.00", "60.000000000000000001"),
        (list[Item], [{"price": "0.10"}], [{"price": 0.1}], [{"price": 1}]),
        (datetime.datetime, "2027-03-01T08:00:00Z", "2027-03-01T09:00:00+01:00", "2027-03-01T09:00:00Z"),
        (UUID, str(UUID(int=10)), str(UUID(int=10)).upper(), str(UUID(int=11))),
        (str, "60", "60", "60.00"),
    ],
)


@SPELLINGS
def test_another_spelling_of_the_same_call_gets_the_first_result(kind, first, same, other):
    @tool(once_per=["order"])
    def pay(order: str, what: kind) -> str:
        return "paid"

    job = run_inline([pay], *(call("pay", order="A-1", what=each) for each in (first, same, other)))
    assert codes(job) == [None, None, "duplicate_call"]
    assert [(each.result, len(each.attempts)) for each in job.tool_calls[:2]] == [("paid", 1), ("paid", 0)]


@SPELLINGS
def test_another_spelling_does_not_repeat_a_call_whose_outcome_is_unknown(kind, first, same, other):
    @tool(at_most_once=True)
    def pay(what: kind) -> None:
        raise OSError

    job = run_inline([pay], *(call("pay", what=each) for each in (first, same, other)))
    assert [len(each.attempts) for each in job.tool_calls] == [1, 0, 1]


def booking_with(validator):
    @tool(once_per=["seat"])
    def book(seat: Annotated[str, AfterValidator(validator)], meal: str = "") -> str:
        return seat

    return [book]


def test_calls_that_validators_make_equal_share_a_result():
    turns = call("book", seat="a-1"), call("book", seat="a1"), call("book", seat="a--1", meal="fish")
    job = run_inline(booking_with(lambda seat: seat.replace("-", "")), *turns)
    assert codes(job) == [None, None, "duplicate_call"] and not job.tool_calls[1].attempts


def test_a_value_that_is_written_as_another_was_validated_is_its_own_effect():
    job = run_inline(booking_with(lambda seat: str(int(seat) + 1)), *(call("book", seat=n) for n in "1232"))
    assert [(each.result, len(each.attempts)) for each in job.tool_calls] == [
        *zip("2343", (1, 1, 1, 0), strict=True)
    ]


def test_a_hold_still_stops_its_spelling_after_its_validator_has_changed(tmp_path):
    for validator, attempts in ((str.upper, 1), (lambda seat: f"row {seat}", 0)):
        job = run_inline(booking_with(validator), call("book", seat="a1"), data_folder=tmp_path)
        assert len(job.tool_calls[0].attempts) == attempts


def test_a_once_per_function_is_compared_exactly_and_must_give_a_value():
    @tool(once_per=lambda order, ctx: [ctx.user, order.removeprefix("#")] if order else None)
    def pay(order: str, note: str = "") -> str:
        return "paid"

    job = run_inline([pay], *(call("pay", order=order) for order in ("Ab", "#Ab", "aB", "")), user="ada")
    assert codes(job) == [None, "duplicate_call", None, "tool_failed"]
    assert not job.tool_calls[3].attempts


@pytest.mark.parametrize("options", [{"at_most_once": True}, {"check": ask_a_person}])
@pytest.mark.parametrize("validator", [AfterValidator(str.upper), StringConstraints(to_upper=True)])
def test_an_unknown_outcome_stops_a_call_that_validators_make_equal(options, validator):
    payments = []

    @tool(**options)
    def pay(account: Annotated[str, validator]) -> None:
        payments.append(account)
        raise ConnectionResetError

    job = run_inline([pay], *(call("pay", account=each) for each in ("de1", "De1", "de2")), approve=True)
    assert payments == ["DE1", "DE2"] and job.tool_calls[1].duplicate_of == job.tool_calls[0].id


def test_a_guarded_tools_validator_may_give_any_object():
    @tool(at_most_once=True)
    def pay(account: Annotated[str, AfterValidator(lambda _: object())]) -> str:
        return "paid"

    assert run_inline([pay], call("pay", account="a")).tool_calls[0].result == "paid"
