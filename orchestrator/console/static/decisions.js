// The cards on which a person approves, edits, rejects or settles a call.

import { drawNow, h } from "./dom.js";
import { JsonText, format } from "./json.js";
import { LiveList, orDeleted } from "./list.js";
import { act } from "./live.js";
import { recall, remember } from "./memory.js";
import { argumentsOf, decided, earlierApprovals, needsPerson, outcomeOf } from "./outcomes.js";
import { button, due, field, lacks, notice, problem, sentence, status, when } from "./parts.js";
import { linkedTo } from "./place.js";
import { failure, prose, value } from "./value.js";

const FORMS = {
  edit: {
    opener: "Edit",
    label: "Arguments, as a JSON object",
    submit: "Approve with these arguments",
    initial: (call) => format(call.arguments, { asJson: true }),
    request: (text) => ["approve", { arguments: objectFrom(text) }],
  },
  reject: {
    opener: "Reject",
    label: "Reason, which the model is told (optional)",
    submit: "Reject the call",
    kind: "danger",
    request: (text) => ["reject", { reason: text.trim() || undefined }],
  },
  happened: {
    opener: "It happened",
    label: "Its result, as JSON. Later calls for the same effect will not run.",
    submit: "Record the result",
    initial: () => '{"ok": true}',
    request: (text) => ["resolve", { result: jsonFrom(text) }],
  },
  failed: {
    opener: "It did not happen",
    label: "What went wrong. A later call may then try the effect again.",
    submit: "Record the failure",
    initial: () => "A person checked, and it did not happen.",
    request: (text) => ["resolve", { error: { message: text.trim() } }],
  },
};

const formsFor = (call) =>
  !needsPerson(call) ? [] : call.resolvable ? ["happened", "failed"] : ["edit", "reject"];

/** Where a person gives the name that goes with their decisions. */
export function nameField() {
  const oninput = ({ target }) => remember("name", target.value);
  return field(
    "Your name, for the record",
    h("input", { value: recall("name") ?? "", maxlength: 200, placeholder: "Optional", oninput }),
  );
}

export class Decisions {
  #api;
  #changed;
  #linkedCall;
  #lists = new Map();

  constructor(api, changed, linkedCall) {
    this.#api = api;
    this.#changed = changed;
    this.#linkedCall = linkedCall;
  }

  /** The cards of those of `calls` that need a person. `name` tells a page's lists apart. */
  among(calls, { name, requests }) {
    if (!this.#lists.has(name)) this.#lists.set(name, new LiveList());
    const data = { rows: calls.filter(needsPerson), others: calls };
    return this.#lists.get(name).view("div.stack", data, (call) => this.card(call, requests?.of(call)));
  }

  /** `context` says who asked for what. While it is `missing`, no decision is offered. */
  card(given, { context, missing } = {}) {
    const props = { key: given.id, tabindex: -1, "aria-label": given.name };
    return h(
      "article.card.decision",
      { ...props, ...linkedTo(given.id === this.#linkedCall) },
      (state, card) => {
        const call = state.answer?.from === given ? state.answer.call : given;
        const [open, now] = [needsPerson(call), this.#api.now()];
        // A card keeps its height once it is decided, or those below would slide up.
        if (state.open && !open) card.style.minHeight = `${card.getBoundingClientRect().height}px`;
        state.open = open;
        const draft = (state.draft ??= recall(`draft.${call.id}`) ?? { form: null, texts: {} });
        const send = (request) => act(state, () => this.#send(state, given, call, ...request()));
        const show = (form) => {
          [draft.form, state.error] = [form, null];
          remember(`draft.${call.id}`, draft);
          drawNow();
          (card.querySelector("textarea") ?? card).focus();
        };
        const choices = () =>
          h(
            "div.actions",
            {},
            !call.resolvable &&
              button("Approve", () => send(() => ["approve", {}]), { ...state, kind: "primary" }),
            formsFor(call).map((name) => button(FORMS[name].opener, () => show(name))),
            signer() && h("span.muted.signer", {}, "as ", h("bdi", {}, signer())),
          );
        const offered = open && !missing && formsFor(call).includes(draft.form);
        return [
          header(call, now),
          context,
          call.approval_reason &&
            h("div.reason", {}, h("span.muted", {}, "Why it needs approval"), prose(call.approval_reason)),
          value(argumentsOf(call)),
          earlierApprovals(call).map((approval) => h("p.muted", {}, decided(call, approval, now))),
          open && (call.approval_role || call.approvals_required > 1) && call.waiting && h("p", {}, sentence(call.waiting.message)),
          open &&
            call.resolvable && [
              call.error && failure(call.error),
              h("p.muted", {}, "Look in the system that this tool changes, then say what you found."),
            ],
          draft.form && formView(state, call, offered && send, () => show(null)),
          open &&
            !missing &&
            !draft.form &&
            (this.#api.can("approve") ? choices() : lacks("approve", "decide this")),
          !open && h("div.outcome", { role: "status" }, outcome(call, now)),
          state.tooLate && notice("bad", "Your decision came too late, and was not recorded."),
          open && problem(state.error),
        ];
      },
    );
  }

  async #send(state, given, shown, action, body) {
    const seen = action === "approve" ? { approval_id: shown.approval_id } : {};
    const path = `tool-calls/${given.id}`;
    try {
      state.answer = {
        from: given,
        call: await this.#api.post(`${path}/${action}`, { ...body, ...seen, by: signer() }),
      };
      [state.draft, state.tooLate] = [null, false];
      remember(`draft.${given.id}`, null);
    } catch (error) {
      if (error.status !== 409 && error.status !== 404) throw error;
      const call = await orDeleted(given, this.#api.get(path));
      state.answer = { from: given, call };
      if (needsPerson(call) && call.resolvable === given.resolvable) throw error;
      state.tooLate = true;
    } finally {
      this.#changed();
    }
  }
}

const signer = () => recall("name")?.trim() || undefined;

function header(call, now) {
  const expiry = needsPerson(call) && call.waiting?.until;
  return h(
    "header",
    {},
    h("h3", {}, h("code", {}, call.name)),
    status(call.deleted ? "deleted" : outcomeOf(call)),
    h("span.muted", {}, "Asked ", when(call.created_at, now), expiry && [", expires ", due(expiry, now)]),
  );
}

/** Without `send`, it only shows what was typed. */
function formView(state, call, send, close) {
  const { draft } = state;
  const form = FORMS[draft.form];
  const text = (draft.texts[draft.form] ??= form.initial?.(call) ?? "");
  const onsubmit = () => send && send(() => form.request(draft.texts[draft.form]));
  const oninput = ({ target }) => {
    draft.texts[draft.form] = target.value;
    remember(`draft.${call.id}`, draft);
  };
  return h(
    "form",
    { key: draft.form, onsubmit, onkeydown: (event) => event.key === "Escape" && close() },
    field(
      form.label,
      h("textarea", {
        class: ["edit", "happened"].includes(draft.form) && "mono",
        rows: Math.min(16, Math.max(2, text.split("\n").length)),
        spellcheck: "false",
        value: text,
        oninput,
      }),
    ),
    h(
      "div.actions",
      {},
      send && button(form.submit, null, { ...state, kind: form.kind ?? "primary" }),
      button(send ? "Back" : "Close", close),
    ),
  );
}

function outcome(call, now) {
  if (call.deleted) return "This call has been deleted.";
  const decision = call.resolution ?? call.decision;
  if (!decision) return sentence(`This needs no decision any more. ${call.error?.message ?? ""}`);
  return [h("p", {}, decided(call, decision, now)), decision.reason && prose(decision.reason)];
}

function jsonFrom(text) {
  try {
    return JsonText.checked(text);
  } catch (error) {
    throw new Error(`That is not valid JSON, where text goes in straight double quotes. ${error.message}`);
  }
}

// The API reads `null` as "no edit", which would approve the model's own arguments.
function objectFrom(text) {
  const json = jsonFrom(text);
  if (!text.trimStart().startsWith("{")) throw new Error("The arguments must be a JSON object, in braces.");
  return json;
}
