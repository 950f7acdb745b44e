// How a call or a job really went, which its status alone does not say.

import { h } from "./dom.js";
import { status, when } from "./parts.js";
import { count, isFinal } from "./words.js";

// By the error's code. A tool may use these codes too, but then it has run.
const NOT_RUN = { rejected: "rejected", expired: "expired", duplicate_call: "not_run" };
const TROUBLES = {
  unknown: (calls) => count(calls, "unknown outcome"),
  failed: (calls) => `${count(calls, "call")} failed`,
  expired: (calls) => `${count(calls, "call")} expired`,
  not_run: (calls) => `${count(calls, "call")} not run`,
  rejected: (calls) => `${count(calls, "call")} rejected`,
};

export const needsPerson = (call) =>
  !call.deleted && (call.status === "awaiting_approval" || call.resolvable);

/** Whether nothing more will happen to it. */
export const callIsOver = (call) =>
  isFinal(call) && !call.resolvable && call.attempts.every((attempt) => attempt.finished_at);

/** A direct call's job has no model, no steps and no messages. */
export const isDirect = (job) => job.model === "";

/** Whether only a retry could change it. */
export const jobIsOver = (job) => isFinal(job) && job.tool_calls.every(callIsOver);

/** One of `STATUSES`. */
export function outcomeOf(call) {
  if (call.resolvable) return "unknown";
  if (call.status !== "failed" || call.resolution) return call.status;
  if (call.error.code === "outcome_unknown") return "unknown";
  return (
    (!call.attempts.length && Object.hasOwn(NOT_RUN, call.error.code) && NOT_RUN[call.error.code]) || "failed"
  );
}

/** A duplicate shares the outcome of a call whose arguments a person may have edited. */
export const argumentsOf = (call) => call.ran_with ?? call.raw_arguments ?? call.arguments;

/** A job's status, with what went wrong in its calls. */
export function jobStatus(job) {
  const outcomes = Map.groupBy(job.tool_calls, outcomeOf);
  const troubles = Object.keys(TROUBLES).filter((outcome) => outcomes.has(outcome));
  const flawed = job.status === "completed" && troubles.some((outcome) => outcome !== "rejected");
  const open = isFinal(job) ? job.tool_calls.filter((call) => !isFinal(call)).length : 0;
  return h(
    "span.verdict",
    {},
    status(job.deleted ? "deleted" : flawed ? "flawed" : job.status),
    open > 0 && h("span.trouble", { "data-status": "open" }, `${count(open, "call")} still open`),
    troubles.map((outcome) =>
      h("span.trouble", { "data-status": outcome }, TROUBLES[outcome](outcomes.get(outcome).length)),
    ),
  );
}

/** A call's approvals, but for the last one if that is its `decision`. */
export const earlierApprovals = (call) => call.approvals.filter(({ at }) => at !== call.decision?.at);

/** Who decided, which way, and when. */
export function decided(call, { action, by, person, key, at, original_arguments }, now) {
  const [verb, way] = {
    approve: ["Approved", original_arguments && " with edited arguments"],
    reject: ["Rejected"],
    result: ["Answered"],
    resolve: ["Settled", call.status === "completed" ? ": it happened" : ": it did not happen"],
  }[action] ?? [action];
  // A name that was typed proves nothing, so whoever is known to have sent it is shown beside it.
  const known = person ?? key;
  const sender = known && known !== by && [" (", h("bdi", {}, known), ")"];
  return [verb, by && [" by ", h("bdi", {}, by)], sender, way, ", ", when(at, now), "."];
}

/** Whether a cancel leaves the call running. `policy` is its tool's, if a worker serves it. */
export const isAtMostOnce = (call, policy) =>
  Boolean(policy && (policy.at_most_once || (call.decision?.action === "approve" && !policy.idempotent)));
