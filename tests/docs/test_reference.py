"""The reference says what the code does, no more and no less."""

import json
import re
import shlex

import pytest
import typer

from tests.docs.pages import PAGES, ROOT, blocks, quoted, source_files_in, table_rows
from toolq import models
from toolq.cli import app
from toolq.orchestrator.admission.bodies import JobRequest
from toolq.settings import Settings, variable_of
from toolq.store.calls.gates import GATES
from toolq.store.engine.tables import metadata
from toolq.store.engine.version import VERSION_TABLE
from toolq.tools.decorator import ToolOptions

COMMANDS = {
    f"{name} {below}".strip(): each
    for name, command in typer.main.get_command(app).commands.items()
    for below, each in getattr(command, "commands", {"": command}).items()
}


def command_in(words):
    return " ".join(words[1:3]) if " ".join(words[1:3]) in COMMANDS else words[1]


def options_of(command):
    return {
        name
        for parameter in COMMANDS[command].params
        for name in (*parameter.opts, *parameter.secondary_opts)
        if name.startswith("-")
    }


def test_every_setting_is_listed_with_its_default():
    listed = {quoted(name)[0]: default.strip("`") for name, default, _ in table_rows("reference/settings.md")}
    real = {
        variable_of(name): "none" if f.default is None else str(f.default)
        for name, f in Settings.model_fields.items()
    }
    assert listed == real | {"TOOLQ_URL": "http://127.0.0.1:8000", "TOOLQ_API_KEY": "none"}


def test_every_command_is_listed_with_its_options():
    listed = {
        command_in(row[0].strip("`").split()): set(quoted(row[1]))
        for row in table_rows("reference/commands.md")
    }
    assert listed == {
        name: {option for option in options_of(name) if option.startswith("--")} for name in COMMANDS
    }


def test_every_route_is_listed_with_its_scope(sqlite_stack):
    listed = {row[0].strip("`"): "".join(quoted(row[1])) for row in table_rows("reference/api.md", "Routes")}
    paths = sqlite_stack.get("/openapi.json")["paths"].items()
    assert listed == {
        f"{m.upper()} {path}": spec.get("x-scope", "") for path, item in paths for m, spec in item.items()
    }


def test_every_field_of_a_submission_is_listed_with_its_default():
    listed = {
        quoted(name)[0]: default.strip("`")
        for name, default, _ in table_rows("reference/api.md", "Submitting a job")
    }
    assert sorted(listed) == sorted(JobRequest.model_fields)
    for name, field in JobRequest.model_fields.items():
        if not field.is_required() and field.default is not None:
            assert listed[name] == json.dumps(field.default).strip('"')


@pytest.mark.parametrize(("heading", "model"), [("A job", models.Job), ("A tool call", models.ToolCall)])
def test_every_field_of_an_object_is_listed(heading, model):
    rows = table_rows("reference/api.md", heading)
    last = next(at for at, row in enumerate(rows) if "finished_at" in row[0])
    assert {name for row in rows[: last + 1] for name in quoted(row[0])} == set(model.model_fields)


def test_every_option_of_a_tool_is_listed():
    listed = {name for row in table_rows("reference/tools.md", "Options") for name in quoted(row[0])}
    assert listed == ToolOptions.__annotations__.keys()


def test_the_architecture_lists_every_table():
    listed = [row[0].strip("`") for row in table_rows("architecture.md", "Tables")]
    assert sorted(listed) == sorted([*metadata.tables, VERSION_TABLE])


def test_the_architecture_lists_the_gates_in_their_order():
    listed = [row[0].strip("`").rpartition(".")[2] for row in table_rows("architecture.md", "Gates")]
    assert listed == [getattr(gate, "__name__", type(gate).__name__).rpartition(".")[2] for gate in GATES]


def test_every_error_code_is_listed():
    sources = [
        file.read_text()
        for folder in ("toolq/store", "orchestrator", "workers")
        for file in (ROOT / folder).rglob("*.py")
    ]
    codes = set(re.findall(r'(?:Refused\(\s*\d+,|\bFailure\()\s*"(\w+)"', "".join(sources)))
    pages = "".join(
        (ROOT / "docs" / page).read_text() for page in ("reference/api.md", "openai-endpoint.md", "events.md")
    )
    assert len(codes) > 30 and {code for code in codes if f"`{code}`" not in pages} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_real_commands_variables_files_and_pages(page):
    text = page.read_text()
    for line in "".join(blocks(page, "sh", "bash", "console")).splitlines():
        if line.startswith("toolq "):
            command = command_in(words := shlex.split(line, comments=True))
            assert {word for word in words if re.match(r"--?\w", word)} <= options_of(command), line

    elsewhere = (ROOT / "docs/reference/settings.md").read_text() + (ROOT / "docker-compose.yml").read_text()
    assert {name for name in re.findall(r"\bTOOLQ_[A-Z_]+", text) if name not in elsewhere} == set()
    files = source_files_in(text)
    assert files or page.name != "architecture.md"
    assert [file for file in files if not (ROOT / file).exists()] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [
        page.name for page in (ROOT / "docs").rglob("*.md") if f"({page.relative_to(ROOT)})" not in readme
    ] == []
