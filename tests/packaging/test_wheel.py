"""The package as users get it: an sdist, the wheel built from that, and the demo from that wheel."""

import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.harness import unique
from tests.harness.processes import clean_environment
from tests.local.commands import NO_REDIS, processes_marked
from tests.packaging.dependencies import PROJECT, installed_for

ROOT = Path(__file__).parents[2]
FOLDERS = ("orchestrator", "workers", "migrations")


def run(*command, **options):
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def lend_dependencies(packages):
    """Link in only what the declared ones bring, so that a library which only the tests install is missed."""
    for distribution in installed_for(PROJECT["dependencies"]).values():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(distribution.locate_file(name))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of just what .dockerignore lets into the image, so that it too is known to be enough."""
    folder = tmp_path_factory.mktemp("source")
    for name in [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line[:1] == "!"]:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, True, shutil.ignore_patterns("__pycache__", ".*"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, source, cwd=dist)
    assert list(dist.glob("toolq-*.tar.gz"))
    return next(dist.glob("toolq-*-py3-none-any.whl"))


def test_the_wheel_holds_only_toolq_and_all_of_it(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    files = {str(path.relative_to(source)) for path in (source / "toolq").rglob("*") if path.is_file()}
    for folder in FOLDERS:
        files |= {f"toolq/{p.relative_to(source)}" for p in (source / folder).rglob("*") if p.is_file()}
    assert {name for name in names if ".dist-info/" not in name} == files
    assert {
        "toolq/py.typed",
        "toolq/migrations/v0003/changes.py",
        "toolq/workers/examples/stocks.json",
    } <= names
    assert any(name.startswith("toolq/orchestrator/console/") and name.endswith(".html") for name in names)
    assert any(name.endswith("/LICENSE") for name in names)


def test_the_installed_wheel_runs_the_demo_with_no_model_and_no_redis(wheel, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
        wheel,
        cwd=tmp_path,
    )
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    lend_dependencies(packages)
    mark = unique()
    options = {"cwd": tmp_path, "env": clean_environment() | NO_REDIS | {"TEST_MARK": mark, "PYTHONPATH": ""}}
    assert run(python, "-c", "import toolq.workers as w; print(w.__file__)", **options).startswith(
        str(packages)
    )

    run(python, "-c", "import kombu.transport.redis, psycopg, toolq.workers.sources.mcp.listing", **options)

    shown = run(python.with_name("toolq"), "demo", **options)
    assert "a scripted one stands in" in shown and "a broker on files" in shown
    assert "fails once on purpose" in shown and "attempt 2" in shown
    assert shown.index('get_stock_price(symbol="MSFT")') < shown.index("calculate_portfolio_value")
    assert "$4,006.50, or €3,685.98" in shown
    assert not processes_marked(mark)
