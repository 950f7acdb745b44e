// All that is known of one tool call, or of one step.

import { h } from "./dom.js";
import { argumentsOf, decided, outcomeOf } from "./outcomes.js";
import { address, facts, sentence, status, when } from "./parts.js";
import { failure, prose, value } from "./value.js";
import { between, number } from "./words.js";

export const part = (title, content) => h("div.part", {}, h("h3", {}, title), content);

export function callDetails(call, now) {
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
      ["Call", h("code", {}, call.id)],
      [
        "A duplicate of",
        call.duplicate_of && h("a", { href: address(`jobs/${call.duplicate_of}`) }, call.duplicate_of),
      ],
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
    call.approval_reason && part("Why it needs approval", prose(call.approval_reason)),
    call.error &&
      (["failed", "unknown"].includes(outcome)
        ? part("Error", failure(call.error))
        : part("Outcome", prose(call.error.message))),
    [call.decision, call.resolution].map(
      (decision) =>
        decision &&
        part("Decision", [
          h("p", {}, decided(call, decision, now)),
          decision.reason && prose(decision.reason),
        ]),
    ),
    attempts.length > 0 && part("Attempts", h("ol.tries", {}, attempts)),
  ];
}

export function stepDetails(step, now) {
  const tries = step.failed_tries.map((failed) =>
    h(
      "li",
      {},
      h(
        "p",
        {},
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
          ["Input tokens", step.usage && number(step.usage.input_tokens)],
          ["Output tokens", step.usage && number(step.usage.output_tokens)],
        ])
      : h("p.muted", {}, "The model has not answered."),
    tries.length > 0 && part("Tries with no answer", h("ol.tries", {}, tries)),
  ];
}
