// What the customer asked for, and all that they have written since, for whoever decides on a call.

import { h } from "./dom.js";
import { Inputs } from "./inputs.js";
import { orDeleted } from "./list.js";
import { isDirect, needsPerson } from "./outcomes.js";
import { fold, notice, when } from "./parts.js";
import { prose } from "./value.js";
import { count } from "./words.js";

const LATEST_SHOWN = 3;

export class Requests {
  #api;
  /** By the id of a call's job: {first, inputs, written, failed}. */
  #known = new Map();

  constructor(api) {
    this.#api = api;
  }

  /** Call it with each refresh, since a customer can write again while a call waits. It never throws. */
  async read(calls) {
    await Promise.all([...new Set(calls.map((call) => call.job_id))].map((id) => this.#readOne(id)));
  }

  async #readOne(jobId) {
    if (!this.#known.has(jobId)) this.#known.set(jobId, {});
    const request = this.#known.get(jobId);
    try {
      request.first ??= await this.#firstJob(jobId);
      request.inputs ??= new Inputs(this.#api, request.first);
      const inputs = isDirect(request.first) ? [] : await request.inputs.read();
      Object.assign(request, { written: inputs.filter(({ kind }) => kind !== "follow_up"), failed: false });
    } catch (error) {
      // Only a job that has been pruned is missing from its conversation.
      Object.assign(request, { failed: true }, error.status === 404 && { first: null, inputs: null });
    }
  }

  /** A sub-agent's input is a model's words, and a follow-up's is toolq's. The customer's came before. */
  async #firstJob(id) {
    const job = await this.#api.get(`jobs/${id}`, { results: "false" });
    if (job.root_job_id) return this.#firstJob(job.root_job_id);
    if (!job.follows) return job;
    const call = await orDeleted({}, this.#api.get(`tool-calls/${job.follows}`));
    return call.deleted ? job : this.#firstJob(call.job_id);
  }

  /** For a call's card: who asked for what, and whether that is `missing` or may be out of date. */
  of(call, link) {
    const { first, written, failed = true } = this.#known.get(call.job_id) ?? {};
    const warning = "What the customer last wrote could not be read. This page keeps trying.";
    const context = h(
      "div.request",
      {},
      (call.user || link) && h("p.asker", {}, call.user && h("bdi", {}, call.user), link),
      first && isDirect(first) && h("p.muted", {}, "A direct call, with no message from the customer."),
      first?.follows && h("p.muted", {}, "The job that holds the first request has been pruned."),
      written && this.#messages(call, written),
      failed && needsPerson(call) && notice("warn", warning),
    );
    return { context, missing: failed };
  }

  #messages(call, [request, ...since]) {
    const isLate = ({ at }) => Date.parse(at) > Date.parse(call.created_at);
    const later = (input) =>
      h(
        "div.since",
        { class: isLate(input) && "late" },
        h(
          "span.muted",
          {},
          isLate(input) ? "Newer than this call, " : "Then, ",
          when(input.at, this.#api.now()),
          input.user !== call.user && [", by ", h("bdi", {}, input.user ?? "no user")],
        ),
        prose(input.text.trim()),
      );
    const between = since.slice(0, -LATEST_SHOWN);
    return [
      request && (isLate(request) ? later(request) : prose(request.text.trim())),
      between.length > 0 &&
        fold({ key: call.id, class: "between" }, count(between.length, "more message"), () =>
          between.map(later),
        ),
      since.slice(-LATEST_SHOWN).map(later),
    ];
  }
}
