"""The files that a fresh clone is installed and checked with."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.harness.services import program
from tests.packaging.dependencies import PROJECT

ROOT = Path(__file__).parents[2]


def pins_in(file):
    lines = [line for line in (ROOT / file).read_text().splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    return {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    pins = pins_in("constraints.txt")
    for needed in map(Requirement, PROJECT["dependencies"]):
        assert needed.specifier.contains(pins[canonicalize_name(needed.name)], prereleases=True), needed


def test_every_dependency_has_a_floor_and_that_is_the_lowest_version_tested():
    pins = pins_in("constraints-lowest.txt")
    for needed in map(Requirement, PROJECT["dependencies"]):
        floors = [Version(bound.version) for bound in needed.specifier if bound.operator == ">="]
        pinned = Version(pins.get(canonicalize_name(needed.name), "0"))
        assert floors == [pinned], f"{needed}: run make constraints-lowest"


def test_make_names_the_python_that_it_needs(tmp_path):
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    command = [program("make"), "-f", ROOT / "Makefile", "demo", f"PYTHON={tmp_path}/python2"]
    made = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert made.returncode != 0 and "needs Python 3.11 or later" in made.stderr


@pytest.mark.parametrize(("ci", "summary"), [("", "2 skipped"), ("true", "2 errors")])
def test_a_skip_fails_only_in_ci(tmp_path, ci, summary):
    (tmp_path / "test_one.py").write_text("import pytest\n@pytest.mark.skip\ndef test_it(): ...")
    (tmp_path / "test_all.py").write_text("import pytest\npytest.importorskip('not_installed')")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.packaging.no_skips",
        "--continue-on-collection-errors",
    ]
    env = os.environ | {"CI": ci, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert summary in subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
