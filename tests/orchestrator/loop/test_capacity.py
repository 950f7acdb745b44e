import asyncio
from collections import deque
from types import SimpleNamespace

from toolq.orchestrator.api.live_text import LiveText
from toolq.orchestrator.api.watches import Text
from toolq.orchestrator.loop.capacity import Capacity, Share
from toolq.orchestrator.loop.step_text import StepText, pause_between_pieces

MB = 1_000_000


def capacity():
    return Capacity(SimpleNamespace(max_open_request_bytes=100 * MB, max_streams=20), lambda: None)


def test_large_requests_wait_for_room_and_leave_some_for_another_tenant():
    async def run():
        room = capacity()
        shares = [Share(room, "a") for _ in range(30)]
        waits = [asyncio.create_task(share.reserve(5 * MB)) for share in shares]
        await asyncio.sleep(0)
        assert (room.request_bytes.used, room.full_tenants()) == (90 * MB, ["a"])
        await (other := Share(room, "b")).reserve(None)
        other.resize(MB)
        await Share(room, "a").reserve(1000)

        waits[18].cancel()
        for share in shares[:12]:
            share.release()
        await asyncio.gather(*waits[19:])
        assert (room.request_bytes.used, room.full_tenants()) == (86 * MB, [])

    asyncio.run(run())


def test_a_tenant_with_most_of_the_streams_gets_no_more():
    room = capacity()
    (first := Share(room, "a")).count_streams(17)
    assert room.full_tenants() == []
    for tenant in "ab":
        Share(room, tenant).count_streams(1)
    assert room.full_tenants() == ["a"]
    first.release()
    assert room.full_tenants() == []


class Heard:
    origin = "here"

    def __init__(self):
        self.here, self.elsewhere = [], []

    def announce_here(self, *notice):
        self.here.append(notice[-2:])

    def announce_elsewhere(self, *notice):
        self.elsewhere.append(notice[-2:])

    def announce(self, *notice):
        self.announce_here(*notice)
        self.announce_elsewhere(*notice)


def text_among(streams, heard):
    return StepText(heard, SimpleNamespace(id="job", steps=0, claim=1), lambda: pause_between_pieces(streams))


def test_a_lone_chat_gets_each_token_at_once_and_other_processes_only_when_they_ask():
    text = text_among(1, heard := Heard())
    text.write("a")
    text.write("b")
    assert (heard.here, heard.elsewhere) == ([(0, "a"), (1, "b")], [(1, "")])
    text.replay(is_for_elsewhere=True)
    text.write("c")
    assert heard.elsewhere[1:] == [(0, "ab"), (2, "c")]


def test_a_busy_loop_merges_tokens_after_the_first():
    async def run():
        text = text_among(500, heard := Heard())
        for count, word in enumerate(("one", "two"), 2):
            for letter in word:
                text.write(letter)
            while len(heard.here) < count:
                await asyncio.sleep(0.01)
        return heard.here

    assert asyncio.run(run()) == [(0, "o"), (1, "ne"), (3, "two")]


def test_a_reader_who_is_behind_gets_merged_text_up_to_the_next_step():
    texts = deque(Text(step, step, offset, "x") for step in (1, 2) for offset in range(50))
    assert [delta.text for delta in LiveText(Heard(), "job", True, 0).take(texts)] == ["x" * 50]
    assert list(texts) == [Text(2, 2, 0, "x" * 50)]
