// Works out from stored times what each step and call was doing when. A span is {kind, start, end}, in ms.

import { isDirect } from "./outcomes.js";
import { isFinal } from "./words.js";

/** Each kind's label and bar. One with a `wait` is also named beside its row. */
export const KINDS = {
  model: { label: "Model", bar: "model" },
  running: { label: "Running", bar: "running" },
  failed: { label: "Failed", bar: "failed" },
  stopped: { label: "Cancelled", bar: "stopped" },
  backoff: { label: "Backing off", bar: "backoff", wait: "backing off" },
  person: { label: "Awaiting a person", bar: "person", wait: "for a person" },
  client: { label: "Awaiting the client", bar: "client", wait: "for the client" },
  deferred: { label: "Awaiting a deferred outcome", bar: "client", wait: "for its deferred outcome" },
  agent: { label: "Sub-agent", bar: "agent" },
  paused: { label: "Failed until retried", bar: "paused", wait: "until it was retried" },
  ...waitingFor({
    turn: "an earlier job",
    loop: "an orchestrator",
    worker: "a worker",
    limit: "its limit or a worker",
    duplicate: "the same call",
  }),
};

function waitingFor(reasons) {
  const kind = (reason) => ({ label: `Waiting for ${reason}`, bar: "waiting", wait: `for ${reason}` });
  return Object.fromEntries(Object.entries(reasons).map(([name, reason]) => [name, kind(reason)]));
}

const BEFORE_A_STEP = ["conversation", "loop", "no_loop", "model"];

/** Rows of {step, spans} and {call, spans}, in the order in which they happened. */
export function rowsOf({ job, steps, policies, turnAt }, now) {
  // No worker has a replay's calls.
  const callRow = (call) => ({
    call,
    spans: job.replay_of ? [] : callSpans(call, policies.get(call.name), now),
  });
  if (isDirect(job)) return job.tool_calls.map(callRow);
  const known = new Map(steps.map((step) => [step.number, step]));
  const numbers = new Set([...known.keys(), ...job.tool_calls.map((call) => call.step)]);
  if (BEFORE_A_STEP.includes(job.waiting?.reason)) numbers.add(job.steps + 1);
  const rows = [];
  let ready = Date.parse(job.created_at);
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const step = known.get(number) ?? { number, failed_tries: [], pauses: [] };
    const calls = job.tool_calls.filter((call) => call.step === number);
    const ofStep = [
      { step, spans: stepSpans(step, ready, turnAt, job.finished_at ?? now) },
      ...calls.map(callRow),
    ];
    rows.push(...ofStep);
    const awaited = ofStep.filter(({ call }) => !call?.detached);
    ready = Math.max(ready, ...awaited.map(({ spans }) => spans.at(-1)?.end ?? 0));
    // When a call was detached is not stored, so that wait cannot be told from one for an orchestrator.
    if (awaited.length < ofStep.length)
      ready = firstTryOf(known.get(number + 1)) || time(job.finished_at ?? now);
  }
  return rows;
}

const time = (moment) => new Date(moment).getTime();
const firstTryOf = (step) => Date.parse(step?.failed_tries[0]?.started_at ?? step?.started_at);
const kindOfFailure = (error) => (error.code === "cancelled" ? "stopped" : "failed");

/** Lays spans end to end from `start`. One that would end before it starts is left out. */
function track(start) {
  const spans = [];
  const until = (kind, moment) => {
    const end = time(moment);
    if (!(end > start)) return;
    spans.push({ kind, start, end });
    start = end;
  };
  return { spans, until };
}

function stepSpans(step, ready, turnAt, now) {
  const { spans, until } = track(Math.min(ready, firstTryOf(step) || ready));
  let retryAt = 0;
  const queueUntil = (moment) => {
    until("turn", Math.min(turnAt, time(moment)));
    until("backoff", Math.min(retryAt, time(moment)));
    until("loop", moment);
  };
  const waitUntil = (moment) => {
    for (const pause of step.pauses.filter((each) => time(each.retried_at) <= time(moment))) {
      queueUntil(pause.failed_at);
      until("paused", pause.retried_at);
    }
    queueUntil(moment);
  };
  for (const failed of step.failed_tries) {
    waitUntil(failed.started_at);
    until(kindOfFailure(failed.error), failed.finished_at);
    retryAt = Date.parse(failed.retry_at) || 0;
  }
  waitUntil(step.started_at ?? now);
  if (step.started_at) until("model", step.finished_at ?? now);
  return spans;
}

/** A settlement is no part of it: the job did not wait for that. `policy` is a worker's tool's. */
function callSpans(call, policy, now) {
  const { spans, until } = track(Date.parse(call.created_at));
  const limited = policy?.rate_limit || policy?.max_concurrency;
  const queued = call.duplicate_of ? "duplicate" : limited ? "limit" : "worker";
  if (call.decision) until(call.decision.action === "result" ? "client" : "person", call.decision.at);
  for (const attempt of call.attempts) {
    if (attempt.number > 1) until("backoff", attempt.queued_at);
    until(queued, attempt.started_at);
    // A call can end before its worker has stopped the attempt.
    const error = attempt.finished_at ? attempt.error : call.error;
    until(error ? kindOfFailure(error) : "running", attempt.finished_at ?? call.finished_at ?? now);
  }
  if (call.child_job_id) until("agent", call.finished_at ?? now);
  else if (call.callback) until("deferred", call.callback.at);
  else if (call.status === "awaiting_approval") until("person", now);
  else if (call.status === "awaiting_result") until(call.attempts.length ? "deferred" : "client", now);
  else if (call.status === "queued") until(call.waiting?.reason === "backoff" ? "backoff" : queued, now);
  else if (isFinal(call) && !call.attempts.length && !call.resolution) {
    const undecided = policy?.approval && !call.decision && !call.duplicate_of;
    until(!policy ? "client" : undecided ? "person" : queued, call.finished_at);
  }
  return spans;
}
