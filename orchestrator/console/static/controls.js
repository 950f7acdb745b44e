// Cancelling and retrying a job.

import { h } from "./dom.js";
import { act } from "./live.js";
import { isAtMostOnce, isDirect } from "./outcomes.js";
import { address, button, lacks, notice, problem, sentence } from "./parts.js";
import { isFinal } from "./words.js";

export class Controls {
  #api;
  #changed;
  #state = { asking: false };

  /** `changed(job)` is told of each answer. */
  constructor(api, changed) {
    this.#api = api;
    this.#changed = changed;
  }

  buttons({ job, laterJob }) {
    const state = this.#state;
    const action = job.status === "failed" ? "retry" : !isFinal(job) && "cancel";
    state.asking &&= action === "cancel";
    if (!action) return null;
    const obstacle = action === "retry" && whyNoRetry(job, laterJob);
    if (obstacle) return h("p.muted", {}, "It cannot be retried: ", obstacle, ".");
    if (!this.#api.can("submit")) return lacks("submit", `${action} this job`);
    const send = () =>
      act(state, async () => this.#changed(await this.#api.post(`jobs/${job.id}/${action}`)));
    if (action === "retry") return button("Retry", send, { ...state, kind: "primary" });
    return [
      state.asking && button("Yes, cancel it", send, { ...state, kind: "danger" }),
      button(state.asking ? "Let it run" : "Cancel job", () => (state.asking = !state.asking)),
    ];
  }

  notices({ job, policies }) {
    const unstoppable = job.tool_calls.filter(
      (call) => call.status === "in_progress" && isAtMostOnce(call, policies.get(call.name)),
    );
    const warning = ({ name }) =>
      notice(
        "warn",
        sentence(`Cancelling will not stop \`${name}\`: an \`at_most_once\` tool runs to its end.`),
      );
    return [problem(this.#state.error), this.#state.asking && unstoppable.map(warning)];
  }
}

function whyNoRetry(job, laterJob) {
  const link = (id, text) => h("a", { href: address(`jobs/${id}`) }, text);
  if (job.root_job_id) return ["it is a sub-agent's part of ", link(job.root_job_id, "another job")];
  if (isDirect(job)) return "a direct call has no model to ask again";
  return laterJob && ["its conversation has ", link(laterJob, "a later job")];
}
