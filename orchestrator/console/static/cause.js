// Why a job is not moving, or why it failed, and where to look next.

import { h } from "./dom.js";
import { address, due, notice, sentence } from "./parts.js";
import { failure } from "./value.js";

const ADVICE = {
  no_worker: "Start `toolq worker` with the file that defines it, or read the log of the worker that had it.",
  limit: "It starts by itself when the limit allows. The limit is an option of the tool.",
  worker: "If this lasts, the workers are busy: add more, or raise their `--concurrency`.",
  model_retry: "If this lasts, check the provider, `OPENAI_BASE_URL` and the model's name.",
  no_loop: "Start `toolq orchestrator`, without `--only api`.",
  paused: "It starts when someone resumes the tool.",
  result: "The program that submitted the job runs this tool itself.",
  deferred: "Its tool handed the work to another system, which is to send the outcome.",
};
const DEADLINES = {
  approval: "Expires ",
  result: "Expires ",
  deferred: "Expires ",
  backoff: "Next try ",
  verify: "Next try ",
  scheduled: "Due ",
  model_retry: "Next try ",
};
const ORDINARY = ["model", "tool", "check", "loop", "worker", "agent", "scheduled"];

/**
 * `below` are the calls of its sub-agents.
 * @param {Job} job
 */
export const cause = (job, below, now) => [
  failed(job),
  runningOn([...job.tool_calls, ...below], job),
  job.waiting && waiting(job, now),
];

/** @param {Job} job */
function failed(job) {
  return (
    job.error &&
    job.status === "failed" &&
    notice("bad", h("strong", {}, "The job failed."), failure(job.error))
  );
}

/**
 * Warns of each call that outlived its job. That is `job`, or the job of a sub-agent's call among `calls`.
 * @param {ToolCall[]} calls
 * @param {Job} [job]
 */
export function runningOn(calls, job) {
  /** @type {Map<string, Job | ToolCall>} */
  const owners = new Map(job ? [[job.id, job]] : []);
  for (const call of calls.filter((each) => each.child_job_id)) owners.set(call.child_job_id, call);
  const warning = (/** @type {ToolCall} */ call) => {
    const owner = owners.get(call.job_id);
    if (call.detached || call.child_job_id || !["cancelled", "failed"].includes(owner?.status)) return null;
    if (call.status === "in_progress")
      return `\`${call.name}\` is still running, and may yet take effect. It is not safe to stop it halfway.`;
    const endedLater = call.status === "completed" && call.finished_at > owner.finished_at;
    return endedLater && `\`${call.name}\` took effect although its job had ended.`;
  };
  const warnings = calls.map(warning).filter(Boolean);
  return warnings.map((text) => notice("warn", h("p", { role: "status" }, sentence(text))));
}

/** @param {Job} job */
function waiting(job, now) {
  const { reason, message, until } = job.waiting;
  const call = job.tool_calls.find((each) => each.waiting?.message === message);
  return notice(
    ORDINARY.includes(reason) ? "calm" : "warn",
    h("p.cause", { role: "status" }, sentence(message)),
    h(
      "p.advice",
      {},
      ADVICE[reason] && h("span", {}, sentence(ADVICE[reason])),
      Date.parse(until) > now && h("span", {}, DEADLINES[reason] ?? "Ends ", due(until, now), "."),
      job.blocked_by && h("a", { href: address(`jobs/${job.blocked_by}`) }, "Open that job"),
      call?.duplicate_of && h("a", { href: address(`jobs/${call.duplicate_of}`) }, "Open that call"),
      call?.child_job_id && h("a", { href: address(`jobs/${call.child_job_id}`) }, "Open its job"),
      ["no_worker", "limit", "worker", "paused"].includes(reason) &&
        call &&
        h("a", { href: address("tools", { name: call.name }) }, "See the tool"),
    ),
  );
}
