// One turn of the chat: its job, and the model's text for each step as it streams.

import { redraw } from "./dom.js";
import { readJob } from "./results.js";
import { callsBelow } from "./tree.js";
import { isFinal } from "./words.js";

const RECONNECT_MS = 1000;

export class Turn {
  job = null;
  error = null;
  ended = false;
  /** By step. */
  texts = new Map();
  /** For each of its `steers` that has joined the conversation, the step that it came after. */
  joinedAfter = [];
  callsBelow = [];
  #api;
  #reading = null;
  #again = false;

  /**
   * A follow-up has no `input`. `steers` are the messages sent while it ran. `unfinished` is the text that
   * had come when the job was cancelled, which the server does not store.
   */
  constructor(api, { input, id, steers = [], unfinished }) {
    this.#api = api;
    Object.assign(this, { input, id, steers, unfinished });
  }

  toJSON() {
    return { input: this.input, id: this.id, steers: this.steers, unfinished: this.unfinished };
  }

  /** Until the job is final, through any number of lost connections. */
  async follow(signal) {
    let [lastId, answered] = [null, 0];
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
  }

  /** Takes back the text of a step that has no answer, but for what a cancel cut short. */
  async #drop(step) {
    if (!this.texts.has(step)) return;
    await this.refresh();
    if (this.job?.status === "cancelled") this.unfinished = this.texts.get(step);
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
