"""The models that a request may name, each with its health."""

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
        of_provider, of_model = (
            [heard_at.get((whose, outcome)) for outcome in ("answered", "failed")]
            for whose in (entry.provider, metrics.model_label(name))
        )
        # A model can be missing or limited while its provider answers for others.
        answered, failed = of_model if (of_model[1] or 0) > (of_model[0] or 0) else of_provider
        health = "failing" if failed and failed > (answered or 0) else "ok" if answered else "unknown"
        found.append(
            listed(name)
            | {"provider": entry.provider, "fallback": list(entry.fallback), "health": health}
            | {"answered_at": views.moment(answered), "failed_at": views.moment(failed)}
        )
    return found
