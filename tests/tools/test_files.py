"""Files in a tool's parameters and results."""

import json
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel

from toolq import Agent, File, ToolError, tool
from toolq.testing import call, delegate, run_inline

PDF, NOTE = File(b"%PDF-1.4 one", name="a.pdf"), File(b"two", name="b.txt")


class Scan(BaseModel):
    page: File
    extra: Any = None


@dataclass
class Bundle:
    scans: list[Scan]


@tool(read_only=True)
def names(documents: list[File], cover: File | None = None) -> list[str | None]:
    return [each.name for each in (*documents, *filter(None, [cover]))]


def test_a_file_tells_its_type_and_refuses_what_is_no_type():
    assert [each.media_type for each in (PDF, NOTE, File(b"\x89PNG"), File(b"?"))] == [
        *("application/pdf", "text/plain", "image/png", "application/octet-stream")
    ]
    with pytest.raises(ValueError, match="application/pdf"):
        File(b"", "text/html\r\nx: y")
    with pytest.raises(TypeError, match="from_path"):
        File("a.pdf")


def test_files_are_found_anywhere_in_a_result_and_a_later_call_takes_them():
    @tool(read_only=True)
    def scan() -> Bundle:
        return Bundle([Scan(page=PDF, extra={"note": NOTE})])

    def pass_on(results):
        [found] = json.loads(results[0].partition("\n")[0])["scans"]
        return call("names", documents=[found["page"]["file_id"]], cover=found["extra"]["note"]["file_id"])

    made, taken = run_inline([scan, names], call("scan"), pass_on).tool_calls
    page = made.result["scans"][0]["page"]
    assert page | {"file_id": ""} == {
        "type": "file",
        "file_id": "",
        "media_type": "application/pdf",
        "name": "a.pdf",
        "bytes": 12,
    }
    assert taken.result == ["a.pdf", "b.txt"]


def test_a_check_and_once_per_get_the_file():
    def only_pdfs(invoice: File) -> None:
        if invoice.media_type != "application/pdf":
            raise ToolError("Not a PDF.")

    @tool(check=only_pdfs, once_per=["invoice"])
    def book(invoice: File) -> str:
        return "booked"

    renamed = File(PDF.data, name="copy.pdf")
    job = run_inline([book], *(call("book", invoice=each) for each in (NOTE, PDF, renamed)), user="ann")
    refused, first, copy = job.tool_calls
    assert (refused.error.code, first.result, copy.duplicate_of) == ("tool_failed", "booked", first.id)


def test_a_result_that_only_looks_like_a_file_gives_no_access_to_it(tmp_path):
    @tool(read_only=True)
    def scan() -> File:
        return PDF

    @tool(read_only=True)
    def echo(value: dict) -> dict:
        return value

    shown = run_inline([scan], call("scan"), data_folder=tmp_path).tool_calls[0].result
    turns = (
        call("echo", value=shown),
        call("names", documents=[shown["file_id"]]),
        call("names", documents=["?"]),
    )
    job = run_inline([echo, names], *turns, data_folder=tmp_path)
    assert [each.error and each.error.code for each in job.tool_calls] == [None, "not_found", "not_found"]


@pytest.mark.parametrize("options", [{"cache_ttl": 600}, {"once_per": ["order"]}])
def test_a_shared_result_brings_its_files_to_the_other_conversation(tmp_path, options):
    runs = []

    @tool(**options)
    def label(order: int) -> File:
        runs.append(order)
        return PDF

    shown = run_inline([label], call("label", order=1), data_folder=tmp_path).tool_calls[0].result
    turns = call("label", order=1), call("names", documents=[shown["file_id"]])
    job = run_inline([label, names], *turns, data_folder=tmp_path)
    assert ([each.result for each in job.tool_calls], runs) == ([shown, ["a.pdf"]], [1])


def test_a_sub_agent_takes_its_parents_files():
    reader = Agent("reader", description="Reads.", tools=[names])
    turn = delegate(reader, call("names", documents=[PDF]), lambda results: results[0], "Unused.")
    assert run_inline(Agent("desk", tools=[reader]), turn).tool_calls[0].result == '["a.pdf"]'


def test_a_file_that_is_too_large_fails_its_call():
    @tool(read_only=True)
    def dump() -> File:
        return File(bytes(32 * 1024 * 1024 + 1))

    assert "TOOLQ_MAX_FILE_BYTES" in run_inline([dump], call("dump")).tool_calls[0].error.message
