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
  cancelled: (calls) => `${count(calls, "call")} cancelled`,
  rejected: (calls) => `${count(calls, "call")} rejected`,
};

/** @param {ToolCall} call */
export const needsPerson = (call) => call.status === "awaiting_approval" || call.resolvable;

/**
 * Whether nothing more will happen to it.
 * @param {ToolCall} call
 */
export const callIsOver = (call) =>
  isFinal(call) && !call.resolvable && call.attempts.every((attempt) => attempt.finished_at);

/**
 * A direct call's job has no model, no steps and no messages.
 * @param {Job} job
 */
export const isDirect = (job) => job.model === "";

/**
 * Whether only a retry could change it.
 * @param {Job} job
 */
export const jobIsOver = (job) => isFinal(job) && job.tool_calls.every(callIsOver);

/**
 * One of `STATUSES`.
 * @param {ToolCall} call
 */
export function outcomeOf(call) {
  if (call.resolvable) return "unknown";
  if (call.status !== "failed" || call.resolution) return call.status;
  if (call.error.code === "outcome_unknown") return "unknown";
  return (
    (!call.attempts.length && Object.hasOwn(NOT_RUN, call.error.code) && NOT_RUN[call.error.code]) || "failed"
  );
}

/**
 * A duplicate shares the outcome of a call whose arguments a person may have edited.
 * @param {ToolCall} call
 */
export const argumentsOf = (call) => call.ran_with ?? call.raw_arguments ?? call.arguments;

/**
 * A job's status, with what went wrong in its calls.
 * @param {Job} job
 */
export function jobStatus(job) {
  const outcomes = Map.groupBy(job.tool_calls, outcomeOf);
  if (job.status === "cancelled") outcomes.delete("cancelled");
  const troubles = Object.keys(TROUBLES).filter((outcome) => outcomes.has(outcome));
  const flawed = job.status === "completed" && troubles.some((outcome) => outcome !== "rejected");
  const open = isFinal(job) ? job.tool_calls.filter((call) => !isFinal(call)).length : 0;
  return h(
    "span.verdict",
    {},
    status(flawed ? "flawed" : job.status),
    open > 0 && h("span.trouble", { "data-status": "open" }, `${count(open, "call")} still open`),
    troubles.map((outcome) =>
      h("span.trouble", { "data-status": outcome }, TROUBLES[outcome](outcomes.get(outcome).length)),
    ),
  );
}

/**
 * A call's approvals, but for the last one if that is its `decision`.
 * @param {ToolCall} call
 */
export const earlierApprovals = (call) => call.approvals.filter(({ at }) => at !== call.decision?.at);

/**
 * Whether its tool's `verify` settled it. A person's decision always has a key.
 * @param {ToolCall} call
 */
export const isVerified = (call) => call.resolution?.by === "verify" && !call.resolution.key;

/**
 * The models that answered, which may be fallbacks, or else the one that was named.
 * @param {Job} job
 * @param {Step[]} steps
 */
export const modelsOf = (job, steps) => {
  const answered = [...new Set(steps.map((step) => step.model).filter(Boolean))];
  if (!answered.length) return job.model;
  return answered.join(", ") + (answered.includes(job.model) ? "" : `, in place of ${job.model}`);
};

/**
 * Who decided, which way, and when.
 * @param {ToolCall} call
 */
export function decided(call, { action, by, person, key, at, original_arguments }, now) {
  const [verb, way] = {
    approve: ["Approved", original_arguments && " with edited arguments"],
    reject: ["Rejected"],
    result: ["Answered"],
    resolve: ["Settled", call.status === "completed" ? ": it happened" : ": it did not happen"],
  }[action] ?? [action];
  if (action === "resolve" && isVerified(call))
    return ["Its tool's ", h("code", {}, "verify"), " found out", way, ", ", when(at, now), "."];
  // A name that was typed proves nothing, so whoever is known to have sent it is shown beside it.
  const known = person ?? key;
  const sender = known && known !== by && [" (", h("bdi", {}, known), ")"];
  return [verb, by && [" by ", h("bdi", {}, by)], sender, way, ", ", when(at, now), "."];
}
