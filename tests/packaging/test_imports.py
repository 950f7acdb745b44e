import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

SERVER = {"alembic", "celery", "fastapi", "flower", "mcp", "openai", "psycopg", "redis", "sqlalchemy"}
HEAVY = SERVER | {"httpx2", "jsonschema", "opentelemetry", "pydantic", "rich"}


def imported(folder, *arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["-c", "from toolq import tool"], HEAVY),
        (["-m", "toolq", "--help"], HEAVY),
        (["-c", "from toolq import Client"], SERVER),
    ],
)
def test_what_must_be_quick_loads_no_heavy_library(tmp_path, arguments, unwanted):
    loaded = imported(tmp_path, *arguments)
    assert "toolq" in loaded and not loaded & unwanted


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("toolq", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) > 100  # a circle raises, and is named
