// Cancelling and retrying a job, and cancelling a call that its job does not wait for.

import { canCancel } from "./calls.js";
import { h } from "./dom.js";
import { act } from "./live.js";
import { isDirect } from "./outcomes.js";
import { address, button, confirmed, failed, lacks, notice, sentence } from "./parts.js";
import { isFinal } from "./words.js";

/**
 * Warns of each call that a cancel would leave running.
 * @param {ToolCall[]} calls
 * @param {Live<Tool[]>} tools
 */
export function unstoppable(calls, tools) {
  const runsOn = (/** @type {ToolCall} */ call) => {
    const policy = tools.data?.find((tool) => tool.name === call.name)?.policy;
    const isApproved = call.decision?.action === "approve";
    const hasBegun = call.status === "in_progress" || call.waiting?.reason === "deferred";
    return hasBegun && (policy?.at_most_once || (isApproved && !policy?.idempotent));
  };
  const warning = (name) => `Cancelling will not stop \`${name}\`: an \`at_most_once\` tool runs to its end.`;
  return [...new Set(calls.filter(runsOn).map((call) => call.name))].map((name) =>
    notice("warn", sentence(warning(name))),
  );
}

export class Controls {
  #api;
  #changed;
  #state = {};

  /**
   * `changed(job)` is told of each answer.
   * @param {Api} api
   */
  constructor(api, changed) {
    this.#api = api;
    this.#changed = changed;
  }

  /** @param {Job} job */
  buttons(job, laterJob) {
    const action = job.status === "failed" ? "retry" : !isFinal(job) && "cancel";
    if (this.#state.action !== action) this.#state = { action };
    if (!action) return null;
    const obstacle = action === "retry" && whyNoRetry(job, laterJob);
    if (obstacle) return h("p.muted", {}, "It cannot be retried: ", obstacle, ".");
    if (!this.#api.can("submit")) return lacks("submit", `${action} this job`);
    const state = this.#state;
    const send = async () => this.#changed(await this.#api.post(`jobs/${job.id}/${action}`));
    if (action === "retry") return button("Retry", () => act(state, send), { ...state, kind: "primary" });
    return confirmed(state, { ask: "Cancel job", yes: "Yes, cancel it", no: "Let it run" }, send);
  }

  /** `calls` are the job's and its sub-agents'. */
  notices(calls, tools) {
    return [failed(this.#state), this.#state.asking && unstoppable(calls, tools)];
  }
}

/** @param {{api: Api, call: ToolCall, below: ToolCall[], tools: Live<Tool[]>, state: any, done: Function}} given */
export function cancelCall({ api, tools, state, call, below, done }) {
  if (!canCancel(call)) return null;
  if (!api.can("submit")) return lacks("submit", "cancel this call");
  const send = async () => done(await api.post(`tool-calls/${call.id}/cancel`));
  return [
    h(
      "div.actions.apart",
      {},
      confirmed(state, { ask: "Cancel call", yes: "Yes, cancel the call", no: "Keep it" }, send),
    ),
    state.asking && unstoppable([call, ...below], tools),
    failed(state),
  ];
}

/** @param {Job} job */
function whyNoRetry(job, laterJob) {
  const link = (id, text) => h("a", { href: address(`jobs/${id}`) }, text);
  if (job.root_job_id) return ["it is a sub-agent's part of ", link(job.root_job_id, "another job")];
  if (isDirect(job)) return "a direct call has no model to ask again";
  return laterJob && ["its conversation has ", link(laterJob, "a later job")];
}
