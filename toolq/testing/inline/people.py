"""Plays the people who decide a job's calls."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from toolq.client import ApiError, AsyncClient
from toolq.core.statuses import CallStatus
from toolq.models import Job, ToolCall

Approvers = bool | Mapping[str, Iterable[str]] | Sequence[str] | None

_MOST_REASONS = 20


class People:
    def __init__(self, approve: Approvers) -> None:
        self._answer = approve if isinstance(approve, bool) else None
        self._roles: dict[str, list[str]] = {}
        self._times_asked: Counter[str] = Counter()
        if isinstance(approve, Mapping):
            self._roles = {name: _listed(roles) for name, roles in approve.items()}
        elif not isinstance(approve, bool | None):
            self._roles = {name: [] for name in _listed(approve)}

    async def decide(self, client: AsyncClient, job: Job) -> bool:
        """Gives whether any call has moved on."""
        waiting = [call async for call in client.tool_calls(status=CallStatus.AWAITING_APPROVAL, tree=job)]
        return any([await self._decide(client, call) for call in reversed(waiting)])

    async def _decide(self, client: AsyncClient, call: ToolCall) -> bool:
        if self._times_asked[call.id] == _MOST_REASONS:
            raise RuntimeError(
                f"The check of {call.name} gives another reason each time, so no approval covers it. "
                f"Leave whatever changes out of it: {call.approval_reason!r}."
            )
        for name, roles in self._people_for(call).items():
            decide = client.reject if self._answer is False else client.approve
            try:
                decided = await decide(call, by=name, roles=roles)
            except ApiError as error:
                if error.status != 403:  # this person may not decide the call, and the next one may
                    raise
                continue
            if (decided.status, decided.approval_id) != (call.status, call.approval_id):
                self._times_asked[call.id] += 1
                return True
        return False

    def _people_for(self, call: ToolCall) -> dict[str, list[str]]:
        if self._answer is None:
            return self._roles
        roles = [call.approval_role] if call.approval_role else []
        return {f"approver {number + 1}": roles for number in range(call.approvals_required or 1)}


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
