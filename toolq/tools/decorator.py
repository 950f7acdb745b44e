"""What a tool's author imports. It stays light: the worker that loads a tool builds its schema."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict, TypeVar, Unpack, overload

from toolq.core.cap import Cap
from toolq.core.definition import Policy
from toolq.core.outcome import Progress
from toolq.tools.options import InvalidTool, check_name, policy_from
from toolq.tools.tasks import is_task, task_with

F = TypeVar("F", bound=Callable[..., Any])

DECLARATION = "__toolq_declaration__"
"""The attribute of a tool that holds its `Declaration`."""
MODULE_TOOLS = "__toolq_tools__"
"""The attribute of a module that lists the tools and agents that its import made, in a variable or not."""
PROGRESS_LISTENERS: dict[str, Callable[[Progress], None]] = {}
"""By the id of each running call. They are kept here so that a `ToolContext` stays plain data."""


class ToolError(Exception):
    """A failure that the model should read. Raising it says that the tool changed nothing.

    Args:
        message: What went wrong, in words that help the model to go on.
        code: A short, stable name for this kind of failure.
        retry: Whether to make another attempt, if the tool has `retries` left.
    """

    code = "tool_failed"
    retry = False

    def __init__(self, message: str, code: str = "tool_failed", retry: bool = False) -> None:
        super().__init__(message)
        self.message, self.code, self.retry = message, code, retry


class ApprovalRequired(Exception):
    """Raised by a tool's `check`, to have people decide this call.

    With a `role` or several `approvals`, the job's own `user` cannot be one of them.

    Args:
        reason: What they are shown. An approval covers this reason, and no other.
        role: The role that each of them must have.
        approvals: How many different people must approve.
    """

    role: str | None = None
    approvals = 1

    def __init__(self, reason: str = "", role: str | None = None, approvals: int = 1) -> None:
        if not (role is None or (isinstance(role, str) and role.strip())):
            raise ValueError(f'role is {role!r}. Make it one name, such as "finance".')
        if isinstance(approvals, bool) or not isinstance(approvals, int) or approvals < 1:
            raise ValueError(f"approvals is {approvals!r}. Make it a whole number, 1 or more.")
        super().__init__(reason)
        self.reason, self.approvals = reason, int(approvals)
        self.role = role and str.strip(role)  # a plain string, even from an enum


class Deferred(Exception):
    """Raised by a tool whose work goes on elsewhere. Whoever has `ctx.call_id` sends the result later."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolContext:
    """The call that a tool is serving. A parameter of this type is filled in, and hidden from the model."""

    job_id: str = ""
    conversation_id: str = ""
    call_id: str = ""
    attempt: int = 1
    """Counted from 1."""
    tenant: str = "default"
    user: str | None = None
    """The end user's id, as the job gave it."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The job's metadata."""
    idempotency_key: str = ""
    """The same on every attempt. Pass it to whatever the tool changes."""
    agent: str | None = None
    """The name of the job's agent."""
    agent_version: str | None = None
    approvals: list[dict[str, Any]] = field(default_factory=list)
    """Who approved the call. Each has the `person`, `by` and `key` of its decision, and `at` as Unix time."""

    def progress(self, message: str, fraction: float | None = None) -> None:
        """Say how far the call has come, with a `fraction` from 0 to 1. The last one wins."""
        if listener := PROGRESS_LISTENERS.get(self.call_id):
            # A bad figure must not fail work that is half done. NaN is not equal to itself.
            known = None if fraction is None or fraction != fraction else min(1.0, max(0.0, float(fraction)))
            listener(Progress(str(message)[:1000], known))


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    parameters: Mapping[str, Any] | None
    timeout: float
    read_only: bool
    retries: int
    backoff: float
    cache_ttl: float | None
    repeatable: bool
    max_result_chars: int
    at_most_once: bool
    once_per: list[str] | tuple[str, ...] | Callable[..., Any] | None
    once_ttl: float | None
    effect: str | None
    approval: bool
    check: Callable[..., Any] | None
    verify: Callable[..., Any] | None
    verify_after: float
    caps: Sequence[Cap] | None
    run_at: str | None
    isolated: bool
    max_concurrency: int | None
    rate_limit: str | None


@dataclass(frozen=True, slots=True, eq=False)
class Declaration:
    function: Callable[..., Any]
    given_name: str | None
    description: str | None
    parameters: Mapping[str, Any] | None
    policy: Policy
    check: Callable[..., Any] | None
    verify: Callable[..., Any] | None
    once_per: Callable[..., Any] | None
    """The function that names a call's effect, if `once_per` is one."""
    place: str
    """The file and line, for error messages."""
    scope: Mapping[str, Any]
    """The local names at that place, which postponed annotations may use."""

    @property
    def name(self) -> str:
        return _name_of(self.function) if self.given_name is None else self.given_name


def declaration_of(value: object) -> Declaration | None:
    """What `@tool` said of the value, if it is a tool."""
    # Statically, because a lazy proxy may act or raise on any attribute.
    found = inspect.getattr_static(value, DECLARATION, None)
    if found is None and is_task(value):  # with `@tool` below the task's decorator
        found = getattr(getattr(value, "run", None), DECLARATION, None)
    return found if isinstance(found, Declaration) else None


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Callable[..., Any]:
    """Offer a function to models, as `@tool`, `@tool(...)` or `tool(function, ...)`.

    The result can be called just as the function can, and a Celery task stays a task.

    Args:
        function: Any callable, sync or async.
        name: What the model calls it. By default, the function's name.
        description: By default, the docstring without its list of arguments.
        parameters: A JSON Schema. By default it is made from the signature.
        timeout: Seconds until the tool and its child processes are killed. 60 by default.
        read_only: The tool changes nothing, so a call that fails is safe to repeat. `cache_ttl` implies it.
        retries: Further attempts after an exception, a timeout or a lost worker. Giving it says that a
            repeat is safe. By default a `read_only` tool gets 2, and no other tool is repeated.
        backoff: Seconds before the first retry, doubling after that. 1 by default. Giving it also says
            that a repeat is safe.
        cache_ttl: Seconds for which a result answers equal arguments of the same tenant and user.
        repeatable: Lets the model poll: the job's `max_repeats` does not apply.
        max_result_chars: How much of a result the model sees. 32,000 by default.
        at_most_once: Never start a call twice, even if its outcome is unknown. `approval` and `once_per`
            imply it, unless the tool says that a repeat is safe.
        once_per: The parameters that name an effect, which then happens once for the same values. It may
            also be a function of the tool's parameters and a `ToolContext`, which returns that name.
        once_ttl: Seconds for which `once_per` remembers. For ever by default.
        effect: A name for tools that share their holds and caps. By default, the tool's name.
        approval: A person decides before each call runs.
        check: Runs first, on any of the tool's parameters and a `ToolContext`, and changes nothing. It
            returns None, or raises `ToolError` or `ApprovalRequired`.
        verify: Finds out whether a call with an unknown outcome happened. It takes what a check takes, and
            returns the call's result, or raises `ToolError` if it did not happen. It implies `at_most_once`.
        verify_after: Seconds after the attempt until a "did not happen" is believed. 600 by default.
        caps: Bounds on what the calls add up to. A call that would pass one awaits approval.
        run_at: The `datetime` or `date` parameter that says when to run. The call passes its check, hold
            and approval now, waits for up to a year, and is then checked again.
        isolated: With False, calls share one process, which suits tools that mostly wait.
        max_concurrency: How many calls may run at once, across all workers.
        rate_limit: How many calls may start across all workers: "10/s", "100/m" or "1000/h".
    """
    if function is None:
        return functools.partial(tool, **options)
    if not callable(function):
        raise InvalidTool(
            f"tool() takes a function, not {function!r}. Give options by name: @tool(name=...)."
        )

    name, description, parameters = (options.pop(key, None) for key in ("name", "description", "parameters"))
    check, verify = options.pop("check", None), options.pop("verify", None)
    if name is None and not is_task(function):
        name = _name_of(function)
    try:
        if name is not None:
            check_name(name)
        if not isinstance(description, str | None):
            raise InvalidTool(f"description is {description!r}. Make it a string.")
        if not isinstance(parameters, Mapping | None):
            raise InvalidTool(
                "parameters must be a JSON Schema in a dict, such as Model.model_json_schema()."
            )
        for option, given, example in (("check", check, "may_refund"), ("verify", verify, "ask_bank")):
            if given is not None and not callable(given):
                raise InvalidTool(
                    f"{option} is {given!r}. Give the function itself, as in {option}={example}."
                )
        if "verify_after" in options and verify is None:
            raise InvalidTool("verify_after does nothing alone. Give a function as verify.")
        policy = replace(policy_from(options), check=check is not None, verify=verify is not None)
    except InvalidTool as error:
        raise InvalidTool(f"tool {_name_of(function) if name is None else name!r}: {error}") from None

    place, scope, module = call_site(globals())
    once_per = options["once_per"] if policy.once_by == "function" else None
    declaration = Declaration(
        function, name, description, parameters, policy, check, verify, once_per, place, scope
    )
    marked = _wrapper(function, declaration)
    module.setdefault(MODULE_TOOLS, []).append(marked)
    return marked


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _wrapper(function: Callable[..., Any], declaration: Declaration) -> Callable[..., Any]:
    """It holds the declaration: a builtin or a bound method cannot, and one function may be two tools."""
    if is_task(function):
        return task_with(function, {DECLARATION: declaration})

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    wraps = functools.wraps(function, updated=() if inspect.isclass(function) else functools.WRAPPER_UPDATES)
    wrapper = wraps(call_async if inspect.iscoroutinefunction(function) else call)
    setattr(wrapper, DECLARATION, declaration)
    return wrapper


def call_site(own: dict[str, Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Where the module with these globals was called, the names there, and the module being imported."""
    frame = inspect.currentframe()
    while frame is not None and (frame.f_globals is globals() or frame.f_globals is own):
        frame = frame.f_back
    if frame is None:
        return "an unknown file", {}, {}
    place = f"{frame.f_code.co_filename}, line {frame.f_lineno}"
    scope = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return place, scope, {} if frame is None else frame.f_globals
