"""What a tool process inherits from one that has loaded a Django project, as under --preload."""

import subprocess
import sys
from urllib.parse import urlsplit

from tests.harness.processes import clean_environment

SETTINGS = """
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "OPTIONS": {{"pool": True}},
    "NAME": "postgres", "HOST": "{0.hostname}", "PORT": {0.port}, "USER": "{0.username}",
}}}}
"""
PRELOAD_AND_FORK = """
import os

from celery import Celery
from django.db import connection

from toolq.django import hooks
from toolq.workers import monitoring


def session():
    with connection.cursor() as cursor:
        return cursor.execute("select pg_backend_pid()").fetchone()[0]


app = Celery(broker="memory://")
session()
tool = hooks.wrap(session)
for _ in range(2):
    if os.fork() == 0:
        with monitoring.process():
            print(tool(), flush=True)
        os._exit(0)
    os.wait()
"""


def test_forks_share_no_pooled_connection_and_celery_has_no_complaint(postgres, tmp_path):
    (tmp_path / "pooled.py").write_text(SETTINGS.format(urlsplit(postgres.url())))
    command = [sys.executable, "-c", PRELOAD_AND_FORK]
    env = clean_environment() | {"DJANGO_SETTINGS_MODULE": "pooled"}

    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    assert len(set(ran.stdout.split())) == 2, ran.stdout + ran.stderr
    assert "FixupWarning" not in ran.stderr
