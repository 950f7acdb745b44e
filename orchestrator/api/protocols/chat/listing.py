"""The models that a request may name, each with its provider's health."""

from typing import Any

from toolq.orchestrator import views
from toolq.orchestrator.runtime import Runtime
from toolq.store.engine.store import Store
from toolq.store.telemetry import metrics


def listed(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "toolq"}


def read_models(store: Store, runtime: Runtime) -> list[dict[str, Any]]:
    """The default one first. Health is from the requests of all orchestrators, and no provider is asked."""
    heard_at, found = metrics.read_providers(store), []
    for name in dict.fromkeys([runtime.settings.model, *runtime.models.listed]):
        entry = runtime.models.entry(name)
        answered, failed = (heard_at.get((entry.provider, outcome)) for outcome in ("answered", "failed"))
        health = "failing" if failed and failed > (answered or 0) else "ok" if answered else "unknown"
        found.append(
            listed(name)
            | {"provider": entry.provider, "fallback": list(entry.fallback), "health": health}
            | {"answered_at": views.moment(answered), "failed_at": views.moment(failed)}
        )
    return found
