// All that is known of one tool call, or of one step.

import { h } from "./dom.js";
import { filesIn } from "./files.js";
import { argumentsOf, decided, earlierApprovals, outcomeOf } from "./outcomes.js";
import { address, facts, sentence, status, when } from "./parts.js";
import { failure, prose, value } from "./value.js";
import { between, dollars, isFinal, number } from "./words.js";

export const part = (title, content) => h("div.part", {}, h("h3", {}, title), content);

/**
 * How far an open call says that it is.
 * @param {ToolCall} call
 */
export function progressOf(call) {
  if (!call.progress || isFinal(call)) return null;
  const { message, fraction } = call.progress;
  return h(
    "span.progress",
    {},
    fraction !== null && h("progress", { value: fraction, "aria-label": "Progress" }),
    h("bdi.line", {}, message),
  );
}

const linkTo = (id) => id && h("a", { href: address(`jobs/${id}`) }, id);

/** @param {ToolCall} call */
export const verification = (call) =>
  call.verify_said && !call.waiting && part("What its tool's verify last said", prose(call.verify_said));

/**
 * @param {Api} api
 * @param {ToolCall} call
 */
export function callDetails(api, call) {
  const now = api.now();
  const outcome = outcomeOf(call);
  const unfinished = call.finished_at ? "Being stopped" : "Running";
  const attempts = call.attempts.map((attempt) =>
    h(
      "li",
      {},
      h(
        "p",
        {},
        attempt.finished_at ? between(attempt.started_at, attempt.finished_at) : unfinished,
        " on ",
        h("code", {}, attempt.worker),
        ", ",
        when(attempt.started_at, now),
      ),
      attempt.error && failure(attempt.error),
    ),
  );
  return [
    facts([
      ["Status", status(outcome)],
      ["Call", h("a", { href: address(`calls/${call.id}`) }, call.id)],
      ["A duplicate of", linkTo(call.duplicate_of)],
      ["Its sub-agent's job", linkTo(call.child_job_id)],
      ["Its follow-up", linkTo(call.followed_by)],
      ["Last progress", call.progress && h("bdi", {}, call.progress.message)],
      ["Source", call.cached && "The cache"],
    ]),
    call.waiting && h("p", {}, sentence(call.waiting.message)),
    h(
      "div.abreast",
      {},
      part(call.ran_with ? "Arguments that really ran" : "Arguments", value(argumentsOf(call))),
      call.ran_with && part("Arguments that this call asked for", value(call.arguments)),
      call.decision?.original_arguments &&
        part("Arguments before the edit", value(call.decision.original_arguments)),
      call.status === "completed" && part("Result", value(call.result)),
      call.late_result !== null &&
        part("What its worker reported after it was settled", value(call.late_result)),
    ),
    filesIn(api, argumentsOf(call)),
    filesIn(api, call.result),
    !call.resolution && verification(call),
    call.approval_reason && part("Why it needs approval", prose(call.approval_reason)),
    call.error &&
      (["failed", "unknown"].includes(outcome)
        ? part("Error", failure(call.error))
        : part("Outcome", prose(call.error.message))),
    [...earlierApprovals(call), call.decision, call.resolution].map(
      (decision) =>
        decision &&
        part("Decision", [
          h("p", {}, decided(call, decision, now)),
          decision.reason && prose(decision.reason),
        ]),
    ),
    call.callback && part("Deferred", h("p", {}, decided(call, call.callback, now))),
    attempts.length > 0 && part("Attempts", h("ol.tries", {}, attempts)),
  ];
}

/** @param {Step} step */
export function stepDetails(step, now) {
  const tries = step.failed_tries.map((failed) =>
    h(
      "li",
      {},
      h(
        "p",
        {},
        failed.model && [h("code", {}, failed.model), ": "],
        `${failed.error.code === "cancelled" ? "Cancelled" : "Failed"} after ${between(failed.started_at, failed.finished_at)}, `,
        when(failed.finished_at, now),
      ),
      failure(failed.error),
    ),
  );
  return [
    step.finished_at
      ? facts([
          ["Answered in", between(step.started_at, step.finished_at)],
          ["Model", step.model],
          ["Input tokens", step.usage && number(step.usage.input_tokens)],
          ["Output tokens", step.usage && number(step.usage.output_tokens)],
          ["Cost", step.usage?.cost > 0 && dollars(step.usage.cost)],
        ])
      : h("p.muted", {}, "The model has not answered."),
    tries.length > 0 && part("Tries with no answer", h("ol.tries", {}, tries)),
  ];
}
