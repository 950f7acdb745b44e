// A list of calls. It has no button: each row is a link to the page on which its call is decided.

import { progressOf } from "./details.js";
import { h } from "./dom.js";
import { argumentsOf, needsPerson, outcomeOf } from "./outcomes.js";
import { address, due, status, when } from "./parts.js";
import { glimpse } from "./value.js";
import { isFinal } from "./words.js";

/**
 * `from` names the page that the call's page should lead back to.
 * @param {ToolCall[]} calls
 */
export function callList(calls, now, from = "") {
  return (
    calls.length > 0 &&
    h(
      "ol.card.calls",
      {},
      calls.map((call) => row(call, now, from)),
    )
  );
}

/** @param {ToolCall} call */
export const canCancel = (call) => !isFinal(call) && (call.detached || call.waiting?.reason === "scheduled");

/** @param {ToolCall} call */
function row(call, now, from) {
  const isDue = call.waiting?.reason === "scheduled";
  const why = needsPerson(call)
    ? call.resolvable
      ? call.error?.message
      : call.approval_reason
    : call.waiting?.message;
  const approvals = call.approval_id && call.approvals_required > 1;
  return h(
    "li",
    { key: call.id },
    h(
      "a",
      { href: address(`calls/${call.id}`, { from }) },
      h("code.line", {}, h("strong", {}, call.name), " ", glimpse(argumentsOf(call))),
      status(outcomeOf(call)),
      h(
        "span.line.muted",
        { title: why },
        call.user && [h("bdi", {}, call.user), " · "],
        isDue ? ["Due ", due(call.waiting.until, now)] : when(call.created_at, now),
        approvals && ` · ${call.approvals.length} of ${call.approvals_required} approvals`,
        why && !isDue && [" · ", h("bdi", {}, why.replaceAll("`", ""))],
      ),
      h("span.go", {}, needsPerson(call) ? "Review" : canCancel(call) ? "Open to cancel" : "Open"),
    ),
    progressOf(call),
    call.followed_by && h("a", { href: address(`jobs/${call.followed_by}`) }, "Open its follow-up"),
  );
}
