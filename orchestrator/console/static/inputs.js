// What was submitted to a conversation: its jobs' inputs, and those that steered them.

/**
 * @returns {`conversations/${string}`}
 * @param {{conversation_id: string}} job
 */
export const pathOf = (job) => `conversations/${encodeURIComponent(job.conversation_id)}`;

/** The inputs from one job's on. A text may lie beside a photo, so texts are read only after a change. */
export class Inputs {
  /** @type {Input[]} */
  list = [];
  /** All that `list` says, but for the texts. */
  outline = null;
  #ask;

  /**
   * @param {Api} api
   * @param {{conversation_id: string, id?: string}} job
   */
  constructor(api, job) {
    this.#ask = (text) => api.all(`${pathOf(job)}/inputs`, { from_job: job.id, text });
  }

  async read() {
    if (this.outline === null || outlineOf(await this.#ask("false")) !== this.outline) {
      this.list = await this.#ask("true");
      this.outline = outlineOf(this.list);
    }
    return this.list;
  }
}

const outlineOf = (inputs) => JSON.stringify(inputs.map((input) => ({ ...input, text: null })));

export const covers = ({ input_position, end_position }, position) =>
  input_position !== null && input_position <= position && position < end_position;
