import pytest
from celery import Celery, Task, shared_task

from toolq import ToolContext, tool
from toolq.core.outcome import Success

APP = """
from celery import Celery
app = Celery(broker="memory://", set_as_current=False)
"""
ORDERS = ["@tool\n@app.task({}, shared=False)", "@app.task({}, shared=False)\n@tool"]


def test_a_task_stays_a_task_and_its_application_is_left_unfinalized():
    app = Celery(broker="memory://", set_as_current=False)

    @tool(timeout=5)
    @app.task(shared=False)
    def double(n: int) -> int:
        """Twice."""
        return 2 * n

    assert not app.finalized
    app.conf.task_always_eager = True
    assert isinstance(double, Task) and (double.__doc__, double.name) == ("Twice.", f"{__name__}.double")
    assert (double(1), double.delay(2).get(), double.s(3).apply().get()) == (2, 4, 6)


def test_a_shared_task_stays_a_task():
    @tool
    @shared_task
    def triple(n: int) -> int:
        return 3 * n

    assert (triple(1), triple.apply([2]).get()) == (3, 6)


@pytest.mark.parametrize("decorators", ORDERS)
@pytest.mark.parametrize("options", ["bind=True", "bind=True, autoretry_for=[Exception]"])
def test_a_bound_task_is_a_tool_whose_retries_are_toolqs(load, decorators, options):
    code = '''
def ship(self, day: datetime.date, fail: str = ""):
    """Ship it."""
    if fail == "retry":
        raise self.retry(exc=OSError("down"), countdown=60)
    if fail:
        raise ToolError("No.", code=fail)
    return [self.name, day.year, self.request.id, self.request.retries]
'''
    ship = load(APP + decorators.format(options) + code)["ship"]
    assert ship.definition.description == "Ship it."
    assert list(ship.definition.parameters["properties"]) == ["day", "fail"]
    done, retried, refused = (
        ship.run({"day": "2030-01-01", "fail": fail}, ToolContext(call_id="call_7", attempt=2))
        for fail in ("", "retry", "closed")
    )
    assert done == Success(["shop_tools.ship", 2030, "call_7", 1])
    assert (retried.detail, retried.retry) == ("OSError: down", True)
    assert (refused.code, refused.retry) == ("closed", False)


@pytest.mark.parametrize("options", ["bind=True", "bind=True, autoretry_for=[Exception]"])
def test_a_bare_retry_tells_the_model_its_cause_and_promises_nothing(load, options):
    code = """
def ship(self, caught: bool):
    if not caught:
        self.retry()
    try:
        raise OSError("down")
    except OSError:
        self.retry()
"""
    ship = load(APP + ORDERS[0].format(options) + code)["ship"]
    failures = [ship.run({"caught": caught}, ToolContext()) for caught in (True, False)]
    assert [each.message for each in failures] == ["OSError", "The tool failed, and gave no reason."]
    assert all(each.retry for each in failures)


@pytest.mark.parametrize("decorators", ORDERS)
def test_a_task_is_served_from_a_module_that_imports_it(load, write, decorators):
    write("shop_tasks.py", APP + decorators.format("name='other'") + "\ndef half(n: int): return n / 2")
    assert load("from shop_tasks import half")["half"].run({"n": 1}, ToolContext()) == Success(0.5)
