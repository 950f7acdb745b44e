"""Each kind of `Work`: the transition that does it, and the query by which the sweeper finds it."""

from toolq.store.calls import detaching, duplicates, limits, pauses, shares, timers
from toolq.store.engine.work import Work, WorkHandler
from toolq.store.jobs import children, direct, reports, turns

WORK_HANDLERS = {
    Work.TIME_OUT_JOB: WorkHandler(turns.time_out, turns.OVERDUE),
    Work.CANCEL_JOB: WorkHandler(turns.stop, None),  # its call stays due until the job has ended
    Work.COMPLETE_DIRECT_JOB: WorkHandler(direct.complete, direct.ANSWERED),
    Work.WAKE_CALL: WorkHandler(timers.wake, timers.DUE),
    Work.DETACH_CALL: WorkHandler(detaching.detach_when_due, detaching.DUE),
    Work.REPORT_OUTCOMES: WorkHandler(reports.report_next, reports.JOBS_WITH_NEWS),
    Work.UPDATE_DUPLICATES: WorkHandler(duplicates.update_duplicates, duplicates.HOLDERS_AHEAD),
    Work.HEAR_FROM_CHILD: WorkHandler(children.reconcile, children.WITH_NEWS),
    Work.STOP_CHILD: WorkHandler(children.reconcile, children.ABANDONED),
    Work.ALIGN_PAUSED_CALLS: WorkHandler(pauses.align_calls, pauses.TOOLS_TO_ALIGN),
    Work.EXPIRE_CAP_SHARES: WorkHandler(shares.read_sum, shares.WITH_EXPIRED_SHARES),
    Work.RELEASE_LIMIT: WorkHandler(limits.release, limits.WITH_WAITING_CALLS),
}
