// Lays out what each step and call was doing when. A span is {kind, start, end}, in ms.

import { isDirect } from "./outcomes.js";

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
    resume: "its tool to be resumed",
    worker: "a worker",
    check: "its check",
    limit: "its limit",
    scheduled: "its time",
    duplicate: "the same call",
    verify: "its verification",
  }),
  // A gap for which no reason is stored.
  unknown: { label: "Waiting", bar: "waiting" },
};

const KIND_OF_WAIT = { approval: "person", result: "client", paused: "resume", conversation: "turn" };
/** @param {Wait} wait */
const withKind = (wait) => ({ ...wait, kind: KIND_OF_WAIT[wait.reason] ?? wait.reason });

function waitingFor(reasons) {
  const kind = (reason) => ({ label: `Waiting for ${reason}`, bar: "waiting", wait: `for ${reason}` });
  return Object.fromEntries(Object.entries(reasons).map(([name, reason]) => [name, kind(reason)]));
}

const BEFORE_A_STEP = ["loop", "no_loop", "model"];

/** Rows of {step, spans} and {call, spans}, in the order in which they happened. */
export function rowsOf({ job, steps }, now) {
  /** @param {ToolCall} call */
  const callRow = (call) => ({ call, spans: callSpans(call, now) });
  if (isDirect(job)) return job.tool_calls.map(callRow);
  const known = new Map(steps.map((step) => [step.number, step]));
  const numbers = new Set([...known.keys(), ...job.tool_calls.map((call) => call.step)]);
  if (!numbers.size || BEFORE_A_STEP.includes(job.waiting?.reason)) numbers.add(job.steps + 1);
  const rows = [];
  let ready = Date.parse(job.created_at);
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const step = known.get(number) ?? { number, failed_tries: [], pauses: [] };
    const calls = job.tool_calls.filter((call) => call.step === number);
    const spans = stepSpans(step, ready, job.waits, job.finished_at ?? now);
    const ofStep = [{ step, spans }, ...calls.map(callRow)];
    rows.push(...ofStep);
    // The job goes on when its last call has ended or has been detached.
    const freedAt = ({ call, spans }) =>
      (call?.detached ? Date.parse(call.detached_at) : spans.at(-1)?.end) || 0;
    ready = Math.max(ready, ...ofStep.map(freedAt));
  }
  return rows;
}

const time = (moment) => new Date(moment).getTime();
/** @param {Step} step */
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

/**
 * @param {Step} step
 * @param {Wait[]} waits The job's, which all come before its first step.
 */
function stepSpans(step, ready, waits, now) {
  const { spans, until } = track(Math.min(ready, firstTryOf(step) || ready));
  for (const { kind, finished_at } of waits.map(withKind)) until(kind, finished_at ?? now);
  let retryAt = 0;
  const queueUntil = (moment) => {
    until("backoff", Math.min(retryAt, time(moment)));
    until("unknown", moment);
  };
  const waitUntil = (moment) => {
    for (const pause of step.pauses.filter((each) => time(each.retried_at) <= time(moment))) {
      queueUntil(pause.failed_at);
      until("paused", pause.retried_at);
      retryAt = 0;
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

/**
 * A call's stored waits and attempts. A settlement is left out, since the job did not wait for it.
 * @param {ToolCall} call
 */
function callSpans(call, now) {
  const { spans, until } = track(Date.parse(call.created_at));
  const waits = call.waits.map(withKind);
  const attempts = call.attempts.map((attempt) => {
    // A call can end before its worker has stopped the attempt.
    const error = attempt.finished_at ? attempt.error : call.error;
    return { ...attempt, kind: error ? kindOfFailure(error) : "running" };
  });
  // The times are compared as text, which keeps their microseconds.
  const inOrder = [...waits, ...attempts].sort((a, b) => (a.started_at < b.started_at ? -1 : 1));
  for (const { kind, started_at, finished_at } of inOrder) {
    // A call that an older toolq stored has no waits.
    until("unknown", started_at);
    until(kind in KINDS ? kind : "unknown", finished_at ?? call.finished_at ?? now);
  }
  if (!inOrder.length && !call.duplicate_of) until("unknown", call.finished_at);
  return spans;
}
