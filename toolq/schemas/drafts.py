"""The drafts of JSON Schema, and their meta-schemas."""

import re
from functools import cache
from typing import Any

import jsonschema
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

from toolq.schemas.budget import Budget
from toolq.schemas.document import Document, Draft, Unusable

_DRAFTS: dict[str, Draft] = {
    "04": jsonschema.Draft4Validator,
    "06": jsonschema.Draft6Validator,
    "07": jsonschema.Draft7Validator,
    "2019-09": jsonschema.Draft201909Validator,
    "2020-12": jsonschema.Draft202012Validator,
}
_DRAFT_URI = re.compile(r"https?://json-schema\.org/draft[-/]([\d-]+)/schema#?")


def draft_of(schema: dict[str, Any]) -> Draft:
    """The draft that the root names, which holds for the whole schema; else 2020-12."""
    named = _DRAFT_URI.fullmatch(str(schema.get("$schema")))
    if named and named[1] not in _DRAFTS:
        raise Unusable(f"At #/$schema: the draft must be one of {', '.join(_DRAFTS)}.")
    return _DRAFTS[named[1] if named else "2020-12"]


@cache
def meta_schema(draft: Draft) -> Document:
    folder = draft.META_SCHEMA["$schema"].rpartition("/")[0]
    vocabularies = [REGISTRY.contents(uri) for uri in REGISTRY if uri.startswith(f"{folder}/meta/")]
    return Document(draft.META_SCHEMA, draft, Budget(), first_mistake=lambda part: None, others=vocabularies)
