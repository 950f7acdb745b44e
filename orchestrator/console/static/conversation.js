// The messages of a job's conversation, opened at that job's turn, which is marked.

import { h, redraw } from "./dom.js";
import { JsonText } from "./json.js";
import { fold, problem } from "./parts.js";
import { kept } from "./place.js";
import { glimpse, prose, value } from "./value.js";
import { count, isFinal } from "./words.js";

const AT_ONCE = 50;
const PREVIEW_CHARS = 200;
const SPEAKERS = { user: "User", assistant: "Model", system: "System", developer: "Developer" };
// The note that ends a result of which the model was told only the start.
const CUT = /\n\[Cut: .*\]$/;

const pathOf = (job) => `conversations/${encodeURIComponent(job.conversation_id)}`;
const messagesOf = (job) => `${pathOf(job)}/messages`;
const mayBeCut = (preview) => [...preview].length >= PREVIEW_CHARS;
const isOwn = (job, position) =>
  job.input_position !== null && job.input_position <= position && position < job.end_position;

export const previewOf = ({ preview }) => preview.trim() + (mayBeCut(preview) ? "…" : "");

/** The whole of what a job was asked. */
export async function requestOf(api, job) {
  if (!mayBeCut(job.preview) || job.input_position === null) return previewOf(job);
  const after = job.input_position > 0 && String(job.input_position - 1);
  return textOf((await api.get(messagesOf(job), { after, limit: 1 })).data[0]);
}

export class Conversation {
  #api;
  #signal;
  #messages = [];
  #summaries = [];
  /** The positions of the messages that steered the job. */
  #steered = new Set();
  #listening = false;
  #error = null;
  #readAt = null;
  /** How many messages are shown, and how many of them come before the first that is shown unasked. */
  #window = kept("conversation", { earlier: 0, shown: AT_ONCE });
  #start = null;

  constructor(api, signal) {
    this.#api = api;
    this.#signal = signal;
  }

  /** Reads the messages again only if the job has moved in a way that adds some. */
  async follow(job) {
    const progress = [job.status, job.end_position, job.blocked_by].join();
    if (progress === this.#readAt) return;
    try {
      [this.#messages, this.#summaries] = await Promise.all(
        [messagesOf(job), `${pathOf(job)}/summaries`].map((path) => this.#api.all(path)),
      );
      this.#findSteered(job);
      [this.#readAt, this.#error] = [progress, null];
      this.#start ??= startOfTurn(this.#messages, job);
    } catch (error) {
      this.#error = error;
    }
  }

  /** toolq writes in the user's role too, so only the job's events tell which messages steered it. */
  async #findSteered(job) {
    const mayBe = ({ role }, position) =>
      role === "user" && isOwn(job, position) && position > job.input_position;
    if (this.#listening || !this.#messages.some(mayBe)) return;
    this.#listening = true;
    try {
      for await (const { event, data } of this.#api.events(job.id, null, this.#signal)) {
        if (event !== "input.joined") continue;
        for (let at = data.input_position; at < data.end_position; at += 1) this.#steered.add(at);
        redraw();
      }
    } catch {
      this.#readAt = null; // the next refresh tries again
    }
    this.#listening = false;
  }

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
    const names = new Map();
    const messages = this.#messages.slice(first, first + size.shown).map((message, index) => {
      for (const call of message.tool_calls ?? []) names.set(call.id, call.function.name);
      const position = first + index;
      // A follow-up's input has the user's role, but no user wrote it.
      const role = job.follows && position === job.input_position ? "toolq" : message.role;
      const mark = position === job.input_position ? "This job" : this.#steered.has(position) && "Steered";
      return h(
        "li",
        { key: position, "data-role": message.role, class: isOwn(job, position) && "own" },
        this.#summaries.filter((each) => each.position === position).map(summaryView),
        message.role === "tool"
          ? this.#answer(job, position, names.get(message.tool_call_id) ?? "tool")
          : speech({ ...message, role }, position, mark),
      );
    });
    return h(
      "div.conversation",
      {},
      problem(this.#error),
      more(first, "earlier", showEarlier),
      h("ol", {}, messages),
      more(later, "later", () => (size.shown += AT_ONCE)),
      job.input_position === null && h("ol", {}, pendingInput(job)),
    );
  }

  #answer(job, position, name) {
    const text = textOf(this.#messages[position]);
    const whole = CUT.test(text) && (() => this.#wholeOutcome(job, position));
    return exchange(position, `${name} →`, text, whole);
  }

  /** A message names its call only by the model's id for it, so the call is found by its step and place. */
  async #wholeOutcome(viewed, position) {
    const { conversation_id } = viewed;
    const jobs = isOwn(viewed, position) ? [viewed] : await this.#api.all("jobs", { conversation_id });
    const job = jobs.find((each) => isOwn(each, position));
    const byModel = (message) => message.role === "assistant";
    const step = job && job.steps - this.#messages.slice(position, job.end_position).filter(byModel).length;
    const place = position - this.#messages.slice(0, position).findLastIndex(byModel) - 1;
    const call = job?.tool_calls.filter((each) => each.step === step)[place];
    if (!call) throw new Error("The whole result is no longer stored: its job has been pruned.");
    return call.error?.message ?? call.result;
  }
}

// A short conversation is shown whole, and a job whose turn has not come is shown its end.
function startOfTurn(messages, job) {
  if (messages.length <= AT_ONCE / 2) return 0;
  return job.input_position ?? messages.length - AT_ONCE / 2;
}

// A picture or a file is only named: loading it would tell its host who is looking.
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

function pendingInput(job) {
  const note = isFinal(job)
    ? "The job ended before its turn, so this never joined the conversation."
    : "This joins the conversation when the job's turn comes.";
  return h(
    "li.own",
    {},
    speech({ role: "user", content: previewOf(job) }, null, "This job"),
    h("p.muted", {}, note),
  );
}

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
