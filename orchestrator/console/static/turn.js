// One turn of the chat: its job, and the model's text for each step as it streams.

import { redraw } from "./dom.js";
import { readJob } from "./results.js";
import { callsBelow } from "./tree.js";
import { isFinal } from "./words.js";

const RECONNECT_MS = 1000;

export class Turn {
  /** @type {Job} */
  job = null;
  /** A follow-up has none. */
  input = null;
  /** The messages that were sent while it ran. */
  steers = [];
  error = null;
  ended = false;
  /** By step. */
  texts = new Map();
  /** For each of its `steers` that has joined the conversation, the step that it came after. */
  joinedAfter = [];
  callsBelow = [];
  #api;
  #keep;
  #following = false;
  #reading = null;
  #again = false;

  /**
   * `unfinished` is the text that had come when the job was cancelled, which the server does not store.
   * `keep(text)` is told of such a text before it is shown, so that a reload cannot lose it.
   * @param {Api} api
   */
  constructor(api, id, unfinished, keep) {
    this.#api = api;
    this.#keep = keep;
    this.id = id;
    this.unfinished = unfinished;
  }

  /** Whether it has events to read. A failed job has more once someone retries it. */
  get isBehind() {
    if (!this.job || this.#following) return false;
    return !this.ended || !isFinal(this.job) || this.job.steps > Math.max(0, ...this.texts.keys());
  }

  /** Until the job is final, through any number of lost connections. */
  async follow(signal) {
    let [lastId, answered] = [null, 0];
    [this.#following, this.ended, this.joinedAfter] = [true, false, []];
    while (!signal.aborted && !this.ended) {
      try {
        await this.#drop(answered + 1); // a new stream sends an unfinished step's text from its start
        for await (const { id, event, data } of this.#api.events(this.id, lastId, signal)) {
          if (event === "text.delta")
            this.texts.set(data.step, (this.texts.get(data.step) ?? "") + data.text);
          if (event === "text.reset") await this.#drop(data.step);
          if (event === "step.completed") this.texts.set((answered = data.step), data.text);
          if (event === "input.joined")
            this.joinedAfter.push(...Array(data.end_position - data.input_position).fill(answered));
          if (id) this.refresh();
          lastId = id ?? lastId;
          redraw();
        }
        await this.refresh();
        await this.#drop(answered + 1);
        this.ended = Boolean(this.job && isFinal(this.job) && this.job.steps <= answered);
      } catch (error) {
        if (error.status === 404) [this.ended, this.error] = [true, error];
      }
      redraw();
      if (!this.ended) await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
    this.#following = false;
  }

  /**
   * Takes back the text of a step that has no answer, but for what a cancel cut short.
   */
  async #drop(step) {
    if (!this.texts.has(step)) return;
    await this.refresh();
    if (this.job?.status === "cancelled") {
      this.unfinished = this.texts.get(step);
      this.#keep(this.unfinished);
    }
    this.texts.delete(step);
  }

  /** Reads the job. Requests that come during a read share one further read. */
  refresh() {
    this.#again = true;
    return (this.#reading ??= this.#read());
  }

  async #read() {
    while (this.#again) {
      this.#again = false;
      try {
        [this.job, this.error] = [await readJob(this.#api, this.id, this.job), null];
        this.callsBelow = await callsBelow(this.#api, this.job);
      } catch (error) {
        this.error = error;
        if (error.status === 404) this.job = null;
      }
      redraw();
    }
    this.#reading = null;
  }
}
