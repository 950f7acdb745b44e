// A playground. Each message is a real job, in a conversation that lasts as long as the tab.

import { orNull } from "./api.js";
import { callList, canCancel } from "./calls.js";
import { cause } from "./cause.js";
import { unstoppable } from "./controls.js";
import { callDetails, progressOf } from "./details.js";
import { h } from "./dom.js";
import { Inputs } from "./inputs.js";
import { act, Live } from "./live.js";
import { randomId, recall, remember } from "./memory.js";
import { argumentsOf, callIsOver, jobIsOver, jobStatus, needsPerson, outcomeOf } from "./outcomes.js";
import {
  address,
  button,
  choice,
  empty,
  failed,
  field,
  fold,
  heading,
  lacks,
  loaded,
  problem,
  status,
} from "./parts.js";
import { Turn } from "./turn.js";
import { glimpse, prose } from "./value.js";
import { between, isFinal, used } from "./words.js";

// A browser allows only a few connections to a server.
const MOST_STREAMS = 2;

const newChat = () => ({
  conversation: `try-${randomId()}`,
  begun: false,
  unfinished: {},
  draft: "",
  sent: null,
});

/** @param {PageContext} context */
export function chatPage({ api, signal, query, tools }) {
  const chat = recall("try") ?? { ...newChat(), instructions: "" };
  /** @type {Acting[]} */
  const [sending, stopping] = [{}, {}];
  const edit = (change) => signal.aborted || remember("try", Object.assign(chat, change));
  /** @type {Map<string, Turn>} */
  const turns = new Map();
  let inputs = new Inputs(api, { conversation_id: chat.conversation });
  let streams = 0;
  // The turns are read from the server, so none is lost with a reply. Why a job waits can change with no event.
  const live = new Live(signal, load);
  const agents = new Live(
    signal,
    () => api.all("agents"),
    () => 30_000,
  );
  const open = () => [...turns.values()].filter(({ job }) => job && !isFinal(job));

  if (query.has("agent")) {
    edit({ agent: query.get("agent") });
    history.replaceState(history.state, "", address("try")); // or a reload would undo a later choice
  }

  async function load() {
    const reader = inputs;
    const given = (chat.begun && (await orNull(reader.read()))) || [];
    if (reader !== inputs) return [];
    for (const [id, own] of Map.groupBy(given, (input) => input.job_id)) {
      const keep = (text) => edit({ unfinished: { ...chat.unfinished, [id]: text } });
      if (!turns.has(id)) turns.set(id, new Turn(api, id, chat.unfinished[id], keep));
      turns.get(id).input = own.find(({ kind }) => kind === "job")?.text;
      turns.get(id).steers = own.filter(({ kind }) => kind === "steer").map(({ text }) => text);
    }
    if (chat.sent && given.slice(chat.sent.after).some(({ text }) => text === chat.sent.input)) markSent();
    const all = [...turns.values()];
    const mayChange = (/** @type {Turn} */ turn) =>
      !turn.job ||
      !jobIsOver(turn.job) ||
      !turn.callsBelow.every(callIsOver) ||
      (turn === all.at(-1) && turn.job.status === "failed");
    await Promise.all(all.filter(mayChange).map((turn) => turn.refresh()));
    followTurns();
    return all;
  }

  function followTurns() {
    const behind = signal.aborted ? [] : [...turns.values()].filter((turn) => turn.isBehind);
    for (const turn of behind.slice(0, MOST_STREAMS - streams)) {
      streams += 1;
      turn.follow(signal).then(() => {
        streams -= 1;
        followTurns();
      });
    }
  }

  function markSent() {
    const { input } = chat.sent;
    edit({ draft: chat.draft.startsWith(input) ? chat.draft.slice(input.length) : chat.draft, sent: null });
    sending.error = null;
  }

  async function send() {
    const input = chat.draft;
    if (!input.trim()) return;
    // The same text, sent again after a lost reply and even a reload, must not become a second job.
    const asked = {
      input,
      instructions: chat.instructions.trim() || undefined,
      agent: chat.agent || undefined,
    };
    if (Object.keys(asked).some((name) => chat.sent?.[name] !== asked[name])) {
      edit({ begun: true, sent: { ...asked, key: randomId(), after: inputs.list.length } });
    }
    const body = { ...asked, conversation_id: chat.conversation, stream: true };
    await api.post("jobs", { ...body, if_busy: "steer" }, { "idempotency-key": chat.sent.key });
    if (chat.sent) markSent();
    live.refresh();
    document.querySelector(".scroller")?.scrollTo(0, 0);
  }

  async function stop() {
    // The last one first, or cancelling a job would start the one behind it.
    for (const turn of open().reverse()) turn.job = await api.post(`jobs/${turn.id}/cancel`);
    stopping.asking = false;
    live.refresh();
  }

  function startAgain() {
    edit(newChat());
    inputs = new Inputs(api, { conversation_id: chat.conversation });
    turns.clear();
    sending.error = null;
    live.restart();
  }

  /** @param {ToolCall} call */
  function callView(call) {
    const summary = [
      h("span.line", {}, h("strong", {}, call.name), " ", glimpse(argumentsOf(call))),
      progressOf(call),
      status(outcomeOf(call)),
    ];
    return fold({ key: call.id, class: "exchange" }, summary, () => callDetails(api, call));
  }

  function stepView(key, text, calls) {
    return h("div.stack.reply", { key }, text && h("p.prose", { dir: "auto" }, text), calls.map(callView));
  }

  /** @param {Turn} turn */
  function turnView(turn) {
    const { id, input, job, texts, steers, joinedAfter, callsBelow, unfinished, error, ended } = turn;
    const steersAfter = (step) =>
      steers.map((text, index) => joinedAfter[index] === step && h("div.said", {}, prose(text)));
    const calls = job?.tool_calls ?? [];
    const steps = [...new Set([...texts.keys(), ...calls.map((call) => call.step)])].sort((a, b) => a - b);
    const unremarkable = ["model", "loop", "tool", "check", "worker", "approval"].includes(
      job?.waiting?.reason,
    );
    return h(
      "li.stack",
      { key: id, "aria-busy": !job && !error && "true" },
      input ? h("div.said", {}, prose(input)) : h("p.muted", {}, "A detached call has its outcome."),
      steersAfter(0),
      steps.map((step) => [
        stepView(
          `${id} ${step}`,
          texts.get(step),
          // A call that awaits approval is in the list below.
          calls.filter((call) => call.step === step && call.status !== "awaiting_approval"),
        ),
        steersAfter(step),
      ]),
      callList(
        [...calls, ...callsBelow].filter((call) => needsPerson(call) || canCancel(call)),
        api.now(),
        "try",
      ),
      steers
        .slice(joinedAfter.length)
        .map((text) => h("div.said", {}, prose(text), h("p.muted", {}, "The model has yet to read this."))),
      unfinished && [
        stepView(`${id} unfinished`, unfinished, []),
        h("p.muted", {}, "Stopped here. This text is no part of the conversation."),
      ],
      job && !unremarkable && cause(job, callsBelow, api.now()),
      problem(error),
      job &&
        h(
          "p.receipt",
          {},
          jobStatus(job),
          ended && job.finished_at && `${between(job.created_at, job.finished_at)} · ${used(job.usage)}`,
          h("a", { href: address(`jobs/${id}`) }, "Open the job"),
        ),
    );
  }

  function composer() {
    const onsubmit = () => act(sending, send);
    const isRunning = open().length > 0;
    const warnings = unstoppable(
      open().flatMap((turn) => [...turn.job.tool_calls, ...turn.callsBelow]),
      tools,
    );
    if (!isRunning) Object.assign(stopping, { asking: false, error: null });
    const askOrStop = () =>
      warnings.length && !stopping.asking ? (stopping.asking = true) : act(stopping, stop);
    const onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      return onsubmit();
    };
    const box = (name, props) =>
      h("textarea", {
        rows: 2,
        value: chat[name],
        oninput: ({ target }) => edit({ [name]: target.value }),
        ...props,
      });
    return h(
      "form.card.composer",
      { onsubmit },
      failed(sending),
      failed(stopping),
      stopping.asking && warnings,
      box("draft", {
        "aria-label": "Message",
        placeholder: "Ask for something that your tools can do",
        onkeydown,
      }),
      h(
        "div.below",
        {},
        fold({}, "Instructions", () => field("The system prompt for the next messages", box("instructions"))),
        isRunning && button(stopping.asking ? "Stop all the same" : "Stop", askOrStop, stopping),
        button(isRunning ? "Steer" : "Send", null, { ...sending, kind: "primary" }),
      ),
    );
  }

  function agentPicker() {
    const names = new Set([...(agents.data ?? []).map((agent) => agent.name), chat.agent].filter(Boolean));
    const options = [["", "No agent"], ...[...names].map((name) => [name, name])];
    // Only a message for the same agent steers a job.
    const props = { disabled: open().length > 0 };
    return names.size > 0 && choice("Agent", chat.agent ?? "", options, (agent) => edit({ agent }), props);
  }

  const intro = () =>
    empty(
      "chat",
      "Talk to your tools",
      "Each message is a real job, and its tool calls really run.",
      h("a", { href: "#/tools" }, "See the tools"),
    );

  return {
    view: () =>
      h(
        "div.narrow.chat",
        {},
        heading(
          "Try it",
          [
            "A chat with ",
            h("code", {}, chat.agent || api.me.model),
            chat.agent ? "." : " and the default tools.",
          ],
          agentPicker(),
          live.data?.length > 0 && !open().length && button("New chat", startAgain),
        ),
        h(
          "div.scroller",
          {},
          h(
            "div.stack",
            {},
            loaded(live, (all) =>
              all.length ? h("ol.turns", { "aria-label": "Chat" }, all.map(turnView)) : intro(),
            ),
          ),
        ),
        api.can("submit") ? composer() : h("div.card.padded", {}, lacks("submit", "send messages")),
      ),
  };
}
