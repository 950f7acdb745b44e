import asyncio
from contextlib import closing, suppress

from sqlalchemy import update

from toolq.database.sql import Sql
from toolq.store.engine.tables import jobs
from toolq.testing.inline.orchestrator import InlineOrchestrator


def test_a_job_that_cannot_be_claimed_holds_up_no_other_and_fails_with_a_reason(tmp_path):
    async def run():
        with closing(await InlineOrchestrator.start(tmp_path, "default", 0)) as site:
            client, prompt = site.client, site.model.script("Done.")
            broken = await client.submit(prompt)
            behind = await client.submit(prompt, conversation_id=broken.conversation_id)
            other = await client.submit(prompt)
            damage = Sql(update(jobs).where(jobs.c.id == broken.id).values(settings="[]"))
            site.store.run(lambda tx: tx.write(damage()))

            async def two_batches():
                with suppress(TypeError):  # `Loop.run` logs it, and goes on
                    await site.take_steps()
                await site.take_steps()
                return [(await client.get(job)).status for job in (broken, behind, other)]

            assert await two_batches() == ["queued", "queued", "completed"]
            for _ in range(3):
                site.skip_to_next_timer()
                statuses = await two_batches()
            assert statuses == ["failed", "completed", "completed"]
            return (await client.get(broken)).error

    error = asyncio.run(run())
    assert error.code == "internal_error" and "could not begin" in error.message
