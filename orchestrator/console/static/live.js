// Keeps a page's data fresh, and tracks the requests that people make.

import { redraw } from "./dom.js";

const SLOWEST_MS = 15_000;

/**
 * Calls `load(previous)` again and again until `signal` aborts. The last good `data` outlives an `error`.
 * @template T
 */
export class Live {
  /** @type {T} */
  data = null;
  error = null;
  #stale = false;
  #wake = () => {};

  /**
   * @param {(previous: any) => Promise<T>} load
   * @param {(data: T) => number} pause The milliseconds between two loads.
   */
  constructor(signal, load, pause = () => 2000) {
    document.addEventListener("visibilitychange", () => this.#wake(), { signal });
    // `load` may use names that its page declares after this Live.
    queueMicrotask(() => this.#run(signal, load, pause));
  }

  /** After a change: a reply that is already on its way may be from before it, and is dropped. */
  refresh() {
    this.#stale = true;
    this.#wake();
  }

  /** For a new question, to which the old data is no answer. */
  restart() {
    this.data = this.error = null;
    this.refresh();
  }

  async #run(signal, load, pause) {
    while (!signal.aborted) {
      const began = performance.now();
      this.#stale = false;
      const outcome = await load(this.data).then(
        (data) => ({ data, error: null }),
        (error) => ({ error }),
      );
      // Only a failed request has a status. Any other error is a bug, which the next load might hide.
      if (outcome.error && !("status" in outcome.error)) reportError(outcome.error);
      if (this.#stale) continue;
      Object.assign(this, outcome);
      redraw();
      // A slow server, or a huge reply, is asked for less often.
      const delay = Math.max(pause(this.data), Math.min(2 * (performance.now() - began), SLOWEST_MS));
      await new Promise((resolve) => {
        this.#wake = () => resolve(null);
        setTimeout(() => document.hidden || resolve(null), delay);
      });
    }
  }
}

/** Runs a person's request once at a time, with `state.busy` and `state.error` for the view. */
export async function act(state, request) {
  if (state.busy) return;
  Object.assign(state, { busy: true, error: null });
  try {
    await request();
  } catch (error) {
    state.error = error;
  } finally {
    state.busy = false;
  }
}
