// The messages of a job's conversation, opened at that job's turn, which is marked.

import { h } from "./dom.js";
import { filesIn, filesOfMessage } from "./files.js";
import { covers, Inputs, pathOf } from "./inputs.js";
import { JsonText } from "./json.js";
import { fold, problem } from "./parts.js";
import { kept } from "./place.js";
import { glimpse, prose, value } from "./value.js";
import { count, isFinal } from "./words.js";

const AT_ONCE = 50;
const PREVIEW_CHARS = 200;
const SPEAKERS = {
  user: "User",
  assistant: "Model",
  system: "System",
  developer: "Developer",
  caller: "Calling agent",
};
// The note that ends a result of which the model was told only the start.
const CUT = /\n\[Cut: .*\]$/;

export const previewOf = ({ preview }) => preview.trim() + ([...preview].length >= PREVIEW_CHARS ? "…" : "");

export class Conversation {
  #api;
  #messages = [];
  #summaries = [];
  /** The inputs from the job's on, and all of the conversation's without their texts. */
  #since = null;
  #inputs = [];
  #error = null;
  #readAt = null;
  /** How many messages are shown, and how many of them come before the first that is shown unasked. */
  #window = kept("conversation", { earlier: 0, shown: AT_ONCE });
  #start = null;

  /** @param {Api} api */
  constructor(api) {
    this.#api = api;
  }

  /**
   * Reads the messages again only if this job or a later one has added some.
   * @param {Job} job
   */
  async follow(job) {
    try {
      await (this.#since ??= new Inputs(this.#api, job)).read();
      const progress = [job.status, job.blocked_by, this.#since.outline].join();
      if (progress !== this.#readAt) {
        [this.#messages, this.#summaries, this.#inputs] = await Promise.all([
          this.#api.all(`${pathOf(job)}/messages`),
          this.#api.all(`${pathOf(job)}/summaries`),
          this.#api.all(`${pathOf(job)}/inputs`, { text: "false" }),
        ]);
      }
      [this.#readAt, this.#error] = [progress, null];
      this.#start ??= startOfTurn(this.#messages, job);
    } catch (error) {
      this.#error = error;
    }
  }

  /**
   * Who wrote a message in the user's role, in which toolq and a calling agent write too.
   * @param {Job} job
   */
  #writerOf(job, position) {
    const input = this.#inputs.findLast((each) => covers(each, position));
    if (!input || input.kind === "steer") return "user";
    if (input.kind === "follow_up" || position > input.input_position) return "toolq";
    return job.parent_call_id && input.job_id === job.id ? "caller" : "user";
  }

  /** @param {Job} job */
  #markOf(job, position) {
    if (position === job.input_position) return "This job";
    return this.#inputs.some((each) => each.kind === "steer" && covers(each, position)) && "Steered";
  }

  /** @param {Job} job */
  view(job) {
    const size = this.#window;
    const first = Math.max(0, (this.#start ?? 0) - size.earlier);
    const later = this.#messages.length - first - size.shown;
    const showEarlier = () => {
      size.earlier += Math.min(first, AT_ONCE);
      size.shown += Math.min(first, AT_ONCE);
    };
    const more = (amount, which, onclick) =>
      amount > 0 &&
      h("button.link", { onclick }, `Show ${count(Math.min(amount, AT_ONCE), `${which} message`)}`);
    const waiting = (this.#since?.list ?? []).filter(
      (input) => input.input_position === null && (input.job_id === job.id || input.kind === "steer"),
    );
    const names = new Map();
    const messages = this.#messages.slice(first, first + size.shown).map((message, index) => {
      for (const call of message.tool_calls ?? []) names.set(call.id, call.function.name);
      const position = first + index;
      const role = message.role === "user" ? this.#writerOf(job, position) : message.role;
      return h(
        "li",
        { key: position, "data-role": message.role, class: covers(job, position) && "own" },
        this.#summaries.filter((each) => each.position === position).map(summaryView),
        message.role === "tool"
          ? this.#answer(job, position, names.get(message.tool_call_id) ?? "tool")
          : speech({ ...message, role }, position, this.#markOf(job, position)),
        message.role === "tool" ? filesIn(this.#api, textOf(message)) : filesOfMessage(this.#api, message),
      );
    });
    return h(
      "div.conversation",
      {},
      problem(this.#error),
      more(first, "earlier", showEarlier),
      h("ol", {}, messages),
      more(later, "later", () => (size.shown += AT_ONCE)),
      waiting.length > 0 && h("ol", {}, waiting.map(pending(job))),
    );
  }

  /** @param {Job} job */
  #answer(job, position, name) {
    const text = textOf(this.#messages[position]);
    const whole = CUT.test(text) && (() => this.#wholeOutcome(job, position));
    return exchange(position, `${name} →`, text, whole);
  }

  /** A message names its call only by the model's id for it, so the call is found by its step and place. */
  async #wholeOutcome(viewed, position) {
    const { conversation_id } = viewed;
    const jobs = covers(viewed, position) ? [viewed] : await this.#api.all("jobs", { conversation_id });
    const job = jobs.find((each) => covers(each, position));
    const byModel = (message) => message.role === "assistant";
    const step = job && job.steps - this.#messages.slice(position, job.end_position).filter(byModel).length;
    const place = position - this.#messages.slice(0, position).findLastIndex(byModel) - 1;
    const call = job?.tool_calls.filter((each) => each.step === step)[place];
    if (!call) throw new Error("The whole result is no longer stored: its job has been pruned.");
    return call.error?.message ?? call.result;
  }
}

// A short conversation is shown whole, and a job whose turn has not come is shown its end.
/** @param {Job} job */
function startOfTurn(messages, job) {
  if (messages.length <= AT_ONCE / 2) return 0;
  return job.input_position ?? messages.length - AT_ONCE / 2;
}

function textOf({ content }) {
  if (!Array.isArray(content)) return content ?? "";
  return content.map((part) => part.text ?? part.refusal ?? `[${part.type}]`).join("\n");
}

function summaryView({ position, text }) {
  const title = h("span.line", {}, h("strong", {}, "Summary"), ` of the ${count(position, "message")} above`);
  return fold({ key: position, class: "exchange summary" }, title, () => prose(text));
}

function speech(message, position, mark) {
  const text = textOf(message);
  return [
    h("h3", {}, SPEAKERS[message.role] ?? message.role, mark && h("span.chip", {}, mark)),
    text && prose(text),
    message.tool_calls?.map((call, index) =>
      exchange(`${position}.${index}`, call.function.name, call.function.arguments),
    ),
  ];
}

/** @param {Job} job */
const pending = (job) => (input) => {
  const role = input.kind === "follow_up" ? "toolq" : "user";
  const [mark, note] =
    input.kind === "steer"
      ? ["Steered", "The model has yet to read this."]
      : isFinal(job)
        ? ["This job", "The job ended before its turn, so this never joined the conversation."]
        : ["This job", "This joins the conversation when the job's turn comes."];
  return h(
    "li",
    { class: input.job_id === job.id && "own" },
    speech({ role, content: input.text }, null, mark),
    h("p.muted", {}, note),
  );
};

function exchange(key, name, text, whole) {
  const content = asJsonIfItIs(text);
  const summary = h("span.line", {}, h("strong", {}, name), " ", glimpse(content));
  return fold({ key, class: "exchange" }, summary, () => value(content, whole));
}

function asJsonIfItIs(text) {
  try {
    return text.length > 100_000 ? text : JsonText.checked(text);
  } catch {
    return text;
  }
}
