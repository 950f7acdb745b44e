// The calls that a job went on without: how far each is, its follow-up, and cancelling it.

import { progressOf } from "./details.js";
import { h } from "./dom.js";
import { LiveList } from "./list.js";
import { act } from "./live.js";
import { argumentsOf, isAtMostOnce, outcomeOf } from "./outcomes.js";
import { address, button, lacks, notice, problem, sentence, status } from "./parts.js";
import { glimpse } from "./value.js";
import { isFinal } from "./words.js";

export function detachedPane({ api, refresh }) {
  const list = new LiveList();

  function cancelling(call, policy, state) {
    if (!api.can("submit")) return lacks("submit", "cancel this call");
    const cancel = () =>
      act(state, async () => {
        await api.post(`tool-calls/${call.id}/cancel`).finally(refresh);
        state.asking = false;
      });
    const unstoppable =
      isAtMostOnce(call, policy) && ["in_progress", "awaiting_result"].includes(call.status);
    return [
      h(
        "div.actions",
        {},
        button(state.asking ? "Keep it" : "Cancel call", () => (state.asking = !state.asking)),
        state.asking && button("Yes, cancel the call", cancel, { ...state, kind: "danger" }),
      ),
      state.asking &&
        unstoppable &&
        notice(
          "warn",
          sentence("It may still take effect: an `at_most_once` tool is never stopped halfway."),
        ),
    ];
  }

  const row = (call, policy) =>
    h("li.stack.padded", { key: call.id }, (state) => [
      h(
        "p.detached",
        {},
        h("code.line", {}, h("strong", {}, call.name), " ", glimpse(argumentsOf(call))),
        status(outcomeOf(call)),
      ),
      progressOf(call),
      call.waiting && h("p.muted", {}, sentence(call.waiting.message)),
      call.followed_by && h("a", { href: address(`jobs/${call.followed_by}`) }, "Open its follow-up"),
      !isFinal(call) && cancelling(call, policy, state),
      problem(state.error),
    ]);

  return {
    title: "Detached calls",
    wide: true,
    load: () => ({}),
    view({ job, policies }) {
      const data = { rows: job.tool_calls.filter((call) => call.detached), others: [] };
      const rows = list.view("ol", data, (call) => row(call, policies.get(call.name)));
      const note =
        "The job went on without these. Each one's outcome starts a follow-up, unless it is cancelled.";
      return rows && [rows, h("p.muted.footnote", {}, note)];
    },
  };
}
