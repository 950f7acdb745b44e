"""Each kind of `Work`: the transition that does it, and the query by which the sweeper finds it."""

from toolq.store.calls import detaching, duplicates, limits, timers
from toolq.store.engine.work import FollowUp, Work
from toolq.store.jobs import children, direct, reports, turns

FOLLOW_UPS = {
    Work.TIME_OUT_JOB: FollowUp(turns.time_out, turns.OVERDUE),
    Work.CANCEL_JOB: FollowUp(turns.stop, None),  # its call stays due until the job has ended
    Work.COMPLETE_DIRECT_JOB: FollowUp(direct.complete, direct.ANSWERED),
    Work.WAKE_CALL: FollowUp(timers.wake, timers.DUE),
    Work.DETACH_CALL: FollowUp(detaching.detach_when_due, detaching.DUE),
    Work.REPORT_OUTCOMES: FollowUp(reports.report_next, reports.JOBS_WITH_NEWS),
    Work.UPDATE_DUPLICATES: FollowUp(duplicates.update_duplicates, duplicates.HOLDERS_AHEAD),
    Work.HEAR_FROM_CHILD: FollowUp(children.reconcile, children.WITH_NEWS),
    Work.STOP_CHILD: FollowUp(children.reconcile, children.ABANDONED),
    Work.RELEASE_LIMIT: FollowUp(limits.release, limits.WITH_WAITING_CALLS),
}
