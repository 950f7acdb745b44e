"""Each kind of `Work`: the transition that does it, and the query by which the sweeper finds it."""

from toolq.store.calls import duplicates, limits, timers
from toolq.store.engine.work import FollowUp, Work
from toolq.store.jobs import turns

FOLLOW_UPS = {
    Work.TIME_OUT_JOB: FollowUp(turns.time_out, turns.OVERDUE),
    Work.CANCEL_JOB: FollowUp(turns.stop, None),  # its call stays due until the job has ended
    Work.WAKE_CALL: FollowUp(timers.wake, timers.DUE),
    Work.UPDATE_DUPLICATES: FollowUp(duplicates.update_duplicates, duplicates.HOLDERS_AHEAD),
    Work.RELEASE_LIMIT: FollowUp(limits.release, limits.WITH_WAITING_CALLS),
}
