"""examples/django_shop passes its own tests, and some more, and they touch nothing real."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.harness.processes import clean_environment
from tests.orchestrator.console.browser import FLAGS, find_chromium

SHOP = Path(__file__).parents[2] / "examples" / "django_shop"
EXTRA = Path(__file__).with_name("extra")
MORE_SETTINGS = """
for alias in ("in_memory", "untested"):
    DATABASES[alias] = {"ENGINE": "django.db.backends.sqlite3", "NAME": BASE_DIR / f"{alias}.db"}
CELERY_BROKER_WRITE_URL = "filesystem://"
"""


def test_the_shops_tests_pass_and_open_no_real_database(tmp_path):
    shop = shutil.copytree(SHOP, tmp_path / "shop", ignore=shutil.ignore_patterns("*.db", ".*"))
    shutil.copy(EXTRA / "probes.py", shop / "shop")
    shutil.copy(EXTRA / "isolation.py", shop / "tests/test_isolation.py")
    shutil.copy(EXTRA / "atomic.py", shop / "tests/test_atomic.py")
    shutil.copy(EXTRA / "chat_page.py", shop / "tests/test_chat_page.py")
    with (shop / "config/settings.py").open("a") as settings:
        settings.write(MORE_SETTINGS)

    command = [sys.executable, "-m", "pytest", "-q"]
    chromium = {"executable_path": find_chromium(), "args": FLAGS}
    env = clean_environment() | {"CHROMIUM": json.dumps(chromium, default=str)}
    ran = subprocess.run(command, cwd=shop, env=env, capture_output=True, text=True, timeout=300)

    assert "17 passed" in ran.stdout and ran.returncode == 0, ran.stdout + ran.stderr
    assert list(shop.glob("*.db")) == []
