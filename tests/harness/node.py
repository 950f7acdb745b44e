"""Node and npm's packages, for the tests of real JavaScript clients and pages."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

OLDEST = 22


def installed(folder: Path) -> Path:
    """Install what the folder's package.json pins, unless that is done. With no Node the test is skipped."""
    version = shutil.which("node") and subprocess.check_output(["node", "--version"], text=True)
    if not version or int(version[1:].partition(".")[0]) < OLDEST:
        pytest.skip(f"It needs Node {OLDEST} or later.")
    stamp = folder / "node_modules" / ".installed"
    with (folder / "package.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)  # Another of pytest's processes may be installing too.
        wanted = manifest.read()
        if not stamp.exists() or stamp.read_text() != wanted:
            options = ["--no-package-lock", "--no-audit", "--no-fund", "--prefer-offline"]
            subprocess.run(["npm", "install", *options], cwd=folder, check=True, timeout=600)
            stamp.write_text(wanted)
    return folder
