"""How long a file's bytes stay."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import select

from tests.harness import unique
from tests.store.rig import TENANT, submission_of
from toolq import File
from toolq.core.errors import Refused
from toolq.core.file_parts import naming
from toolq.core.files import OwnedFile
from toolq.core.message import Message, Origin
from toolq.database.sql import Sql
from toolq.store.conversations import files
from toolq.store.engine.tables import file_contents
from toolq.store.jobs import submission, turns
from toolq.store.queries.files import load
from toolq.store.upkeep import deletion, erasure, pruning

CONTENTS = Sql(select(file_contents.c.key))()


def upload(rig, data=None, user=None, **limit):
    new = OwnedFile(File(data or os.urandom(900)), TENANT, user)
    rig.store.run(files.upload, new, **limit)
    return new.id


def send(rig, file_id, conversation=None, **fields):
    message = Message({"role": "user", "content": [naming(file_id)]}, Origin.USER)
    return rig.store.run(
        submission.submit, replace(submission_of(conversation, **fields), messages=[message])
    )


def ended_conversation_with(rig, file_id, **fields):
    rig.store.run(turns.cancel, TENANT, send(rig, file_id, conversation=(name := unique()), **fields))
    return name


def test_equal_bytes_are_stored_once_and_go_with_the_last_that_has_them(rig):
    anns, bobs = upload(rig, b"same", "ann"), upload(rig, b"same", "bob")
    ended_conversation_with(rig, bobs, user="bob")
    assert anns != bobs and len(rig.store.rows(CONTENTS)) == 1
    list(erasure.erase_user(rig.store, TENANT, "ann"))
    assert list(load(rig.store, [anns, bobs])) == [bobs]
    rig.pass_time(1000)
    list(pruning.prune(rig.store, 1))
    assert rig.store.rows(CONTENTS) == []


def test_only_an_unused_upload_goes_after_a_day(rig):
    used, unused = upload(rig), upload(rig)
    ended_conversation_with(rig, used)
    for seconds, kept in ((files.UNUSED_SECONDS - 1000, {used, unused}), (2000, {used})):
        rig.pass_time(seconds)
        rig.store.run(files.drop_expired)
        assert load(rig.store, [used, unused]).keys() == kept and len(rig.store.rows(CONTENTS)) == len(kept)


def test_unused_uploads_and_unread_files_are_bounded(rig):
    file_id = upload(rig, user="ann", most_unused_bytes=1000)
    with pytest.raises(Refused, match="too many uploads"):
        upload(rig, user="ann", most_unused_bytes=1000)
    same = {"conversation": unique(), "user": "ann", "if_busy": "steer", "most_unread_bytes": 2000}
    assert send(rig, file_id, **same) == send(rig, file_id, **same)
    with pytest.raises(Refused, match="unread"):
        send(rig, file_id, **same)


def test_a_file_that_is_named_during_a_deletion_is_either_kept_or_refused(rig):
    with ThreadPoolExecutor(2) as threads:
        for _ in range(25):
            name = ended_conversation_with(rig, file_id := upload(rig))
            deleting = threads.submit(rig.store.run, deletion.delete_conversation, TENANT, name)
            refusal = threads.submit(send, rig, file_id).exception()
            deleting.result()
            assert refusal is None or refusal.code == "unknown_file"
            assert (file_id in load(rig.store, [file_id])) == (refusal is None)
