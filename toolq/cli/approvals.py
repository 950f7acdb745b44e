"""Asking the person at the terminal about a call."""

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from toolq.cli import values
from toolq.cli.terminal import line, literal, prose
from toolq.client import ApiError, Client
from toolq.models import ToolCall


def ask(client: Client, call: ToolCall, console: Console) -> bool:
    """Whether the call no longer waits. No answer is the default, so a stray Enter approves nothing."""
    console.print()
    console.print(line(("? ", "bold yellow"), (call.name, "bold"), " needs your approval"))
    if call.approval_reason:
        console.print(Padding.indent(Text(prose(call.approval_reason), "yellow"), 2))
    console.print(Padding.indent(Text(literal(call.arguments, indent=2), overflow="fold"), 2))
    while True:
        try:
            decided = _decide(client, call, console)
        except EOFError:
            console.print()
            return False
        except KeyboardInterrupt:
            console.print()
            raise
        except ValueError as error:
            console.print(line((f"  {error}", "red")))
            continue
        except ApiError as error:
            if error.status not in (403, 409, 422):
                raise
            console.print(line((f"  {error.message}", "red")))
            if error.status == 422:
                continue
            if error.code == "call_changed":
                return ask(client, client.get_tool_call(call), console)
            decided = error.status == 409  # someone else was first, or it has expired
        return decided


def _decide(client: Client, call: ToolCall, console: Console) -> bool:
    def read(question: str) -> str:
        return console.input(Text(f"  {question} ", "yellow")).strip()

    by = values.decider(None)
    match read("Run it? [y]es, [n]o, [e]dit, [l]ater:").lower():
        case "y" | "yes":
            call = client.approve(call, by=by)
        case "n" | "no":
            call = client.reject(call, read("Reason, for the model (optional):") or None, by=by)
        case "e" | "edit":
            changes = values.json_object(read("Arguments to change, as JSON:"), "That")
            call = client.approve(call, call.arguments | changes, by=by)
        case "l" | "later":
            return False
        case _:
            raise ValueError("Type y, n, e or l.")
    if call.status == "awaiting_approval" and call.approvals and call.waiting:
        console.print(line((f"  {call.waiting.message}", "yellow")))
        return False
    return True
