// A playground. Each message is a real job, in a conversation that lasts as long as the tab.

import { cause } from "./cause.js";
import { Decisions } from "./decisions.js";
import { callDetails, progressOf } from "./details.js";
import { h } from "./dom.js";
import { pointsAtList } from "./list.js";
import { Live, act } from "./live.js";
import { randomId, recall, remember } from "./memory.js";
import { argumentsOf, jobIsOver, jobStatus, outcomeOf } from "./outcomes.js";
import { address, button, choice, empty, field, fold, heading, lacks, problem, status } from "./parts.js";
import { Turn } from "./turn.js";
import { glimpse, prose } from "./value.js";
import { between, used } from "./words.js";

const newChat = () => ({ conversation: `try-${randomId()}`, turns: [], draft: "", sent: null });

export function chatPage({ api, signal, query, changed }) {
  const chat = recall("chat") ?? { ...newChat(), instructions: "" };
  chat.turns = chat.turns.map((turn) => new Turn(api, turn));
  const [sending, stopping] = [{}, {}];
  const running = () => chat.turns.find((turn) => !turn.ended);
  const edit = (change) => signal.aborted || remember("chat", Object.assign(chat, change));
  const follow = (turn) => turn.follow(signal).then(() => edit({}));
  // Why a job waits can change without any event, and its calls can outlast it.
  const unsettled = () => chat.turns.filter(({ job }) => job && !jobIsOver(job));
  const polling = new Live(signal, () =>
    Promise.all(unsettled().map((turn) => turn.refresh())).then(addFollowUps),
  );
  const agents = new Live(
    signal,
    () => api.all("agents"),
    () => 30_000,
  );
  const decisions = new Decisions(api, () => (polling.refresh(), changed()));

  // One at a time, since a browser allows only a few connections to a server.
  chat.turns.reduce((before, turn) => before.then(() => follow(turn)), Promise.resolve());
  keepAtBottom(signal);
  if (query.has("agent")) {
    edit({ agent: query.get("agent") });
    history.replaceState(history.state, "", address("try")); // or a reload would undo a later choice
  }

  function addTurn(turn) {
    edit({ turns: [...chat.turns, turn] });
    follow(turn);
  }

  function addFollowUps() {
    for (const { followed_by: id } of chat.turns.flatMap(({ job }) => job?.tool_calls ?? [])) {
      if (id && !chat.turns.some((turn) => turn.id === id)) addTurn(new Turn(api, { id }));
    }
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
      edit({ sent: { ...asked, if_busy: running() && "steer", key: randomId() } });
    }
    const { key, ...fields } = chat.sent;
    const body = { ...fields, conversation_id: chat.conversation, stream: true };
    const job = await api.post("jobs", body, { "idempotency-key": key });
    const steered = chat.turns.find((turn) => turn.id === job.id);
    if (steered) steered.steers.push(input);
    else addTurn(Object.assign(new Turn(api, { input, id: job.id }), { job }));
    const draft = chat.draft.startsWith(input) ? chat.draft.slice(input.length) : chat.draft;
    edit({ draft, sent: null });
  }

  function callView(call) {
    const summary = [
      h("span.line", {}, h("strong", {}, call.name), " ", glimpse(argumentsOf(call))),
      progressOf(call),
      status(outcomeOf(call)),
    ];
    return fold({ key: call.id, class: "exchange" }, summary, () => callDetails(call, api.now()));
  }

  function stepView(key, text, calls) {
    return h(
      "div.stack.reply",
      { key },
      text && h("p.prose", { dir: "auto" }, text),
      calls.map(callView),
      decisions.among(calls, { name: key }),
    );
  }

  function turnView({ id, input, job, texts, steers, joinedAfter, callsBelow, unfinished, error, ended }) {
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
          calls.filter((call) => call.step === step),
        ),
        steersAfter(step),
      ]),
      decisions.among(callsBelow, { name: `${id} below` }),
      steers
        .slice(joinedAfter.length)
        .map((text) => h("div.said", {}, prose(text), h("p.muted", {}, "The model has yet to read this."))),
      unfinished && [
        stepView(`${id} unfinished`, unfinished, []),
        h("p.muted", {}, "Stopped here. This text is no part of the conversation."),
      ],
      job && !unremarkable && cause(job, api.now()),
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
    const stop = () => act(stopping, () => api.post(`jobs/${running().id}/cancel`));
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
      problem(sending.error ?? stopping.error),
      box("draft", {
        "aria-label": "Message",
        placeholder: "Ask for something that your tools can do",
        onkeydown,
      }),
      h(
        "div.below",
        {},
        fold({}, "Instructions", () => field("The system prompt for the next messages", box("instructions"))),
        running() && button("Stop", stop, stopping),
        button(running() ? "Steer" : "Send", null, { ...sending, kind: "primary" }),
      ),
    );
  }

  function agentPicker() {
    const names = new Set([...(agents.data ?? []).map((agent) => agent.name), chat.agent].filter(Boolean));
    const options = [["", "No agent"], ...[...names].map((name) => [name, name])];
    // Only a message for the same agent steers a job.
    const props = { disabled: Boolean(running()) };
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
          chat.turns.length > 0 && !running() && button("New chat", () => edit(newChat())),
        ),
        chat.turns.length
          ? h("ol.turns", { "aria-label": "Chat", onfocusin: uncover }, chat.turns.map(turnView))
          : intro(),
        api.can("submit") ? composer() : h("div.card.padded", {}, lacks("submit", "send messages")),
      ),
  };
}

/** The browser scrolls the keyboard's focus into the window, but not out from behind the composer. */
function uncover({ target }) {
  const composer = document.querySelector(".composer");
  if (!composer || !target.matches(":focus-visible")) return;
  const { top, bottom } = target.getBoundingClientRect();
  const covered = bottom + 12 - composer.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, Math.min(covered, top));
}

/** Follows the growing page, unless the reader has scrolled up or is about to decide. */
function keepAtBottom(signal) {
  const page = document.documentElement;
  let height = page.scrollHeight;
  const observer = new ResizeObserver(() => {
    if (scrollY + innerHeight >= height - 40 && !pointsAtList()) scrollTo(0, page.scrollHeight);
    height = page.scrollHeight;
  });
  observer.observe(document.body);
  signal.addEventListener("abort", () => observer.disconnect());
}
