import os

import pytest

from toolq.workers.process import relay

SECRET = "stop-at-no-cost"


@pytest.mark.parametrize("cut", [4, len(SECRET)])
def test_a_secret_is_masked_however_long_its_line_stays_unfinished(cut, monkeypatch):
    monkeypatch.setattr(relay, "_UNFINISHED_LINE_SECONDS", 0)
    pipe, secrets, passed_on = relay.Pipe(), [SECRET, "the-other-secret"], []
    for piece in (f"Signing in with {SECRET[:cut]}", "", f"{SECRET[cut:]} now.\n"):
        os.write(pipe.writing_end, piece.encode())
        passed_on.append(pipe.read_lines(False, secrets))
    assert passed_on[0].startswith(b"Signing in with ")
    assert b"".join(passed_on) == b"Signing in with *** now.\n"
