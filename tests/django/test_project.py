"""A project as `startproject` makes it, with toolq added as the manual says."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.docs.pages import ROOT, blocks
from tests.harness import Stack
from tests.harness.processes import Process, clean_environment
from toolq.testing import RESULTS, call

MORE_SETTINGS = """
INSTALLED_APPS += ["shop", "probes", "other"]
TOOLQ |= {toolq!r}

from celery.signals import task_prerun

@task_prerun.connect
def note_prerun(task_id, **_):
    with open(BASE_DIR / "preruns", "a") as file:
        print(task_id, file=file)
"""
VISIT = """
from django.contrib.auth.models import User
from django.test import RequestFactory
from shop.views import support
request = RequestFactory().post("/", {{"message": {message!r}}})
request.user = User.objects.create(username="ada", email="ada@shop.test")
print(support(request).content.decode())
"""


class Project:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.run("-m", "django", "startproject", "config", ".")
        for app in ("shop", "probes", "other"):
            (folder / app).mkdir()
            (folder / app / "__init__.py").touch()
        for code in blocks(ROOT / "docs/frameworks.md", "python"):
            if named := re.match(r"# (\S+\.py)\n", code):
                self.append(named[1], code)
        shutil.copy(Path(__file__).with_name("extra") / "probes.py", folder / "probes/tools.py")
        self.append("other/tools.py", "def unrelated_helper(): ...")
        toolq = {name: stack.env[f"TOOLQ_{name}"] for name in ("URL", "DATABASE_URL", "BROKER_URL")}
        self.append("config/settings.py", MORE_SETTINGS.format(toolq=toolq))

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def run(self, *arguments, status=0, **env):
        command, env = [sys.executable, *arguments], clean_environment() | env
        ran = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, timeout=120)
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with closing(Stack(tmp_path_factory.mktemp("stack"), redis=False)) as stack:
        project = Project(tmp_path_factory.mktemp("project"), stack)
        project.run("manage.py", "migrate")
        stack.start(workers=0)
        # From another folder, and with no variable: the settings say where the database and the broker are.
        command = [sys.executable, str(project.folder / "manage.py"), "toolq", "worker", "--concurrency", "1"]
        worker = Process(command, stack.folder / "worker.log", env=clean_environment(), cwd=stack.folder)
        stack.processes.append(worker)
        stack.workers.append(worker)
        stack.await_workers(1)
        yield project


def test_the_manuals_view_reaches_the_manuals_tool(project):
    message = project.stack.model.script(call("my_email"), RESULTS)
    reply = json.loads(project.run("manage.py", "shell", "-v0", "-c", VISIT.format(message=message)))
    assert reply["answer"] == '["ada@shop.test"]'


def test_a_receiver_of_celerys_signals_hears_of_a_call_once(project):
    [made] = project.stack.run(call("group", name="none"), "Done.")["tool_calls"]
    assert (project.folder / "preruns").read_text().count(made["id"]) == 1


def test_the_manuals_test_passes(project):
    assert "1 passed" in project.run("-m", "pytest", "--ds=config.settings")


def test_querysets_and_lazy_strings_are_results_and_no_connection_outlasts_its_call(project):
    turns = [
        call(name, name=group) for name in ("add_group", "add_group_async") for group in (name, f"{name}2")
    ]
    results = [each["result"] for each in project.stack.run(*turns, "Done.")["tool_calls"]]
    assert results[1] == {"names": ["add_group", "add_group2"], "note": "added", "was_connected": False}
    assert len(results[3]["names"]) == 4 and not results[3]["left_open"]
    [whole] = project.stack.run(call("group", name="add_group"), "Done.")["tool_calls"]
    assert "values()" in whole["error"]["message"]


def test_a_missing_row_is_not_retried_and_does_not_vouch_that_nothing_happened(project):
    job = project.stack.run([call("group", name="none"), call("pay_and_look_up", name="none")], "Done.")
    ends = [(each["error"]["code"], len(each["attempts"])) for each in job["tool_calls"]]
    assert ends == [("not_found", 1), ("outcome_unknown", 1)]


def test_a_call_starts_with_no_other_calls_time_zone_or_language(project):
    turns = [call("move_to", zone="Asia/Tokyo", language=language) for language in ("ja", "de", "fr")]
    assert [each["result"] for each in project.stack.run(*turns, "Done.")["tool_calls"]] == [
        ["UTC", "en-us"]
    ] * 3


def test_shared_calls_leave_the_site_most_of_its_databases_connections(project):
    assert "20 shared calls at a time" in project.stack.workers[0].log()


def test_the_environment_and_then_the_env_file_win_over_the_settings(project):
    project.append(".env", "TOOLQ_DATABASE_URL=sqlite:///env-file.db\nTOOLQ_URL=nonsense\n")
    try:
        assert "TOOLQ_URL" in project.run(
            "manage.py", "toolq", "tools", "--settings=config.settings", status=2
        )
        assert "given.db" in project.run(
            "manage.py", "toolq", "migrate", TOOLQ_DATABASE_URL="sqlite:///given.db"
        )
    finally:
        (project.folder / ".env").unlink()


def test_a_misspelt_setting_is_named(project):
    project.append("config/misspelt.py", 'from config.settings import *\nTOOLQ = {"DATABASE_URI": "x"}')
    for command, status in ((["check"], 1), (["toolq", "migrate"], 2)):
        said = project.run("manage.py", *command, "--settings", "config.misspelt", status=status)
        assert "'DATABASE_URI'. Did you mean 'DATABASE_URL'?" in said
