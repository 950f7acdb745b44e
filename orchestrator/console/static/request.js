// What the customer asked for, and all that they have written since, for whoever decides on a call.

import { orNull } from "./api.js";
import { h } from "./dom.js";
import { filesOfMessage } from "./files.js";
import { Inputs, pathOf } from "./inputs.js";
import { isDirect } from "./outcomes.js";
import { fold, when } from "./parts.js";
import { prose } from "./value.js";
import { count } from "./words.js";

const LATEST_SHOWN = 3;
// How an input's text names a picture or a file.
const ATTACHMENT = /\[(image_url|file)\]/;

export class CustomerRequest {
  /** Whether the customer's last words may be missing. */
  failed = false;
  #api;
  /** @type {Job} */
  #first;
  /** @type {Inputs} */
  #inputs;
  /** @type {Input[]} */
  #written = [];
  /** The messages of each input that has files, by its position. */
  #messages = new Map();

  /** @param {Api} api */
  constructor(api) {
    this.#api = api;
  }

  /**
   * Call it with each refresh, since a customer can write while a call waits.
   * @param {ToolCall} call
   */
  async read(call) {
    try {
      this.#first ??= await this.#firstJob(call.job_id);
      this.#inputs ??= new Inputs(this.#api, this.#first);
      const inputs = isDirect(this.#first) ? [] : await this.#inputs.read();
      this.#written = inputs.filter(({ kind }) => kind !== "follow_up");
      await Promise.all(this.#written.map((input) => this.#readFiles(input)));
      this.failed = false;
    } catch (error) {
      this.failed = true;
      // Only a job that has been pruned is missing from its conversation.
      if (error.status === 404) [this.#first, this.#inputs] = [null, null];
    }
  }

  /**
   * A sub-agent's input is a model's words, and a follow-up's is toolq's. The customer's came before.
   * @returns {Promise<Job>}
   */
  async #firstJob(id) {
    const job = await this.#api.get(`jobs/${id}`, { results: "false" });
    if (job.root_job_id) return this.#firstJob(job.root_job_id);
    const call = job.follows && (await orNull(this.#api.get(`tool-calls/${job.follows}`)));
    return call ? this.#firstJob(call.job_id) : job;
  }

  /** @param {Input} input */
  async #readFiles({ text, kind, input_position: start, end_position: end }) {
    if (start === null || !ATTACHMENT.test(text) || this.#messages.has(start)) return;
    const range = { after: start > 0 ? start - 1 : null, limit: kind === "steer" ? end - start : 1 };
    this.#messages.set(start, (await this.#api.get(`${pathOf(this.#first)}/messages`, range)).data);
  }

  /** @param {ToolCall} call */
  view(call) {
    const [request, ...since] = this.#written;
    const isLate = ({ at }) => Date.parse(at) > Date.parse(call.created_at);
    const words = (/** @type {Input} */ input) => [
      prose(input.text.trim()),
      this.#messages.get(input.input_position)?.map((message) => filesOfMessage(this.#api, message)),
    ];
    const later = (/** @type {Input} */ input) =>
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
        words(input),
      );
    const between = since.slice(0, -LATEST_SHOWN);
    return h(
      "div.request",
      {},
      call.user && h("p.asker", {}, h("bdi", {}, call.user)),
      this.#first &&
        isDirect(this.#first) &&
        h("p.muted", {}, "A direct call, with no message from the customer."),
      this.#first?.follows && h("p.muted", {}, "The job that holds the first request has been pruned."),
      request && (isLate(request) ? later(request) : words(request)),
      between.length > 0 &&
        fold({ key: call.id, class: "between" }, count(between.length, "more message"), () =>
          between.map(later),
        ),
      since.slice(-LATEST_SHOWN).map(later),
    );
  }
}
