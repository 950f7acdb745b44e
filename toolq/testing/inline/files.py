"""Lets a scripted call take a `File`, as if the user had sent it and the model had written its id."""

from dataclasses import replace
from typing import Any

from toolq.client.files import Upload, arguments_with_ids
from toolq.testing.turns import Call, Turn


async def turns_with_ids(turns: Any, upload: Upload) -> Any:
    if isinstance(turns, list | tuple):
        return tuple([await turns_with_ids(each, upload) for each in turns])
    if isinstance(turns, Turn):
        return replace(turns, calls=await turns_with_ids(turns.calls, upload))
    if isinstance(turns, Call):
        arguments = await arguments_with_ids(turns.arguments, upload)
        return Call(turns.name, arguments, await turns_with_ids(turns.childs_turns, upload))
    return turns
