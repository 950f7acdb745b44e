"""A tool behaves as in any Python program."""

import json
import os
import socket
import sys

import pytest

from tests.harness import alive, error_codes, free_port, told, unique, until
from tests.harness.processes import TOOLQ, Process
from toolq.testing import RESULTS, call

IMPORTED_HERE = '''
import os
from toolq import tool
IMPORTED_IN = os.getpid()

@tool(name="{name}", retries=0)
def imported_here(die: bool = False) -> bool:
    """Whether this process imported the module."""
    if die:
        os._exit(1)
    return os.getpid() == IMPORTED_IN
'''


@pytest.fixture
def serve(app):
    """Starts another worker on a module of one tool, and gives it with the tool's name and the file."""
    before = len(app.workers)

    def serve(more_code, *options):
        file = app.folder / f"{(name := f'shop_{unique()}')}.py"
        file.write_text(IMPORTED_HERE.format(name=name) + more_code)
        worker = app.start_worker(file, *options, concurrency=1)
        app.await_workers(1, name)
        return worker, name, file

    yield serve
    while len(app.workers) > before:
        app.workers.pop().destroy()


def test_each_process_imports_the_tools_itself_and_no_database_driver(app):
    calls = [call("imported_here"), *(call("has_loaded", module=name) for name in ("sqlalchemy", "psycopg"))]
    assert told(app.run(calls, RESULTS)) == ["true", "false", "false"]


def test_a_module_that_binds_a_port_is_preloaded(app, serve):
    binding = f"import socket\nPORT = socket.create_server(('127.0.0.1', {free_port()}))"
    worker, name, _ = serve(binding)
    assert told(app.run(call(name), RESULTS)) == ["false"]
    assert "in use" in worker.log() and "--preload" in worker.log()


def test_such_a_module_is_not_preloaded_unasked_if_its_processes_would_share_a_connection(app):
    database, file = app.folder / f"{unique()}.db", app.folder / f"{(name := f'shop_{unique()}')}.py"
    with socket.create_server(("127.0.0.1", 0)) as bank:
        file.write_text(
            f"{IMPORTED_HERE.format(name=name)}import socket, sqlite3\n"
            f"PORT = socket.create_server(('127.0.0.1', {free_port()}))\n"
            f"BANK = socket.create_connection({bank.getsockname()})\n"
            f"ORDERS = sqlite3.connect({str(database)!r})\n"
            "ORDERS.execute('CREATE TABLE IF NOT EXISTS orders (id)')"
        )
        app.start_worker(file, concurrency=1)
        worker = app.workers.pop()
        try:
            assert worker.wait(45) == 2
            assert f"connects to {database}, 127.0.0.1:{bank.getsockname()[1]}." in worker.log()
        finally:
            worker.destroy()


def test_the_call_after_a_kill_waits_for_no_import(app, serve):
    stall = app.folder / unique()
    _, name, _ = serve(f"import time\nwhile os.path.exists({str(stall)!r}): time.sleep(0.05)")
    stall.touch()
    assert error_codes(app.run(call(name, die=True), RESULTS)) == ["worker_lost"]
    assert told(app.run(call(name), RESULTS)) == ["true"]


def test_calls_that_time_out_leave_the_last_process_to_others_while_an_import_lasts(app, serve):
    stall, hang = app.folder / unique(), f"hang_{unique()}"
    _, name, _ = serve(
        f"import time\nwhile os.path.exists({str(stall)!r}): time.sleep(0.05)\n"
        f"tool(lambda: time.sleep(60), name='{hang}', description='Hang.', timeout=0.2)"
    )
    stall.touch()
    assert error_codes(app.run(call(hang), RESULTS)) == ["timeout"]
    held_back = [app.submit(call(hang), RESULTS) for _ in range(3)]
    until(lambda: all(app.job(job)["tool_calls"] for job in held_back))
    assert told(app.run(call(name), RESULTS)) == ["true"]
    stall.unlink()
    assert [error_codes(app.wait(job)) for job in held_back] == [["timeout"]] * 3


def test_a_worker_stops_rather_than_run_changed_code_under_the_old_options(app, serve):
    worker, name, file = serve("")
    file.write_text(file.read_text().replace("retries=0", "retries=0, approval=True"))
    app.run(call(name, die=True), RESULTS)
    assert worker.wait(45) == 1 and "changed on disk" in worker.log()


def test_a_worker_stops_quietly_when_its_spare_process_is_the_last_to_exit(app, serve):
    shared = f"shared_{unique()}"
    worker, _, _ = serve(
        "import atexit, time\natexit.register(time.sleep, 1)\n"
        f"tool(lambda: atexit.unregister(time.sleep), name='{shared}', description='Hurry.', isolated=False)",
        "--preload",
    )
    assert told(app.run(call(shared), RESULTS)) == ["null"]
    worker.terminate()
    assert worker.wait(45) == 0 and "Traceback" not in worker.log()


def test_a_tool_may_use_a_pool_of_processes(app):
    assert json.loads(told(app.run(call("magnitudes", numbers=[-1, -2]), RESULTS))[0]) == [1, 2]


def test_a_process_past_max_memory_gives_its_result_and_is_replaced(app):
    small, large, after = told(app.run(*(call("leak", megabytes=size) for size in (1, 300, 2)), RESULTS))
    assert small == large != after
    until(lambda: not alive(int(large)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt its orphans")
@pytest.mark.parametrize(("then_exit", "code"), [(False, "timeout"), (True, "worker_lost")])
def test_a_child_that_daemonises_ends_with_its_tool(app, then_exit, code):
    key = unique()
    assert error_codes(app.run(call("daemonise", key=key, then_exit=then_exit), RESULTS)) == [code]
    until(lambda: not alive(app.started(key)["child"]))


FLOODS_ITS_LOG = """
@tool(name=__name__ + "_flood", retries=0, timeout=1)
def flood() -> None:
    '''Write more than the pipes hold.'''
    while True:
        os.write(1, b"line\\n" * 100)
"""


def test_a_log_that_nobody_reads_stops_no_other_tool(app):
    file, log = app.folder / f"{(name := f'shop_{unique()}')}.py", app.folder / unique()
    file.write_text(IMPORTED_HERE.format(name=name) + FLOODS_ITS_LOG)
    os.mkfifo(log)
    unread = os.open(log, os.O_RDONLY | os.O_NONBLOCK)
    command = [*TOOLQ, "worker", str(file), "--concurrency", "1"]
    worker = Process(command, log, errors=app.folder / unique(), env=app.env, cwd=app.folder)
    try:
        app.await_workers(1, name)
        assert error_codes(app.run(call(f"{name}_flood"), RESULTS)) == ["timeout"]
        assert error_codes(app.run(call(name, die=True), RESULTS)) == ["worker_lost"]
        # The spare is used up, so the fork server has to start this call's process.
        assert told(app.wait(app.submit(call(name), RESULTS), 15)) == ["true"]
        os.set_blocking(unread, True)
        with open(unread, "rb", closefd=False) as output:
            assert output.read(100_000) == b"line\n" * 20_000
    finally:
        worker.destroy()
        os.close(unread)
