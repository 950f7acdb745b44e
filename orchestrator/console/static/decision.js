// The one page on which a call is decided. Its address names the call, so it never shows another by itself.

import { runningOn } from "./cause.js";
import { cancelCall } from "./controls.js";
import { part, progressOf, verification } from "./details.js";
import { drawNow, h } from "./dom.js";
import { filesIn } from "./files.js";
import { nextCall } from "./inbox.js";
import { format, JsonText } from "./json.js";
import { act, Live } from "./live.js";
import { recall, remember } from "./memory.js";
import { argumentsOf, callIsOver, decided, earlierApprovals, needsPerson, outcomeOf } from "./outcomes.js";
import {
  address,
  button,
  due,
  empty,
  field,
  lacks,
  loaded,
  notice,
  problem,
  sentence,
  status,
  when,
} from "./parts.js";
import { CustomerRequest } from "./request.js";
import { callsBelow } from "./tree.js";
import { failure, prose, value } from "./value.js";
import { count } from "./words.js";

const MOST_REASON_CHARS = 10_000;
const FORMS = {
  edit: {
    opener: "Edit",
    label: "Arguments, as a JSON object",
    submit: "Approve with these arguments",
    isJson: true,
    initial: (/** @type {ToolCall} */ call) => format(call.arguments, { asJson: true }),
    request: (text) => ["approve", { arguments: objectFrom(text) }],
  },
  reject: {
    opener: "Reject",
    label: "Reason, which the model is told (optional)",
    submit: "Reject the call",
    kind: "danger",
    request: (text) => ["reject", { reason: reasonFrom(text) || undefined }],
  },
  happened: {
    opener: "It happened",
    label: "Its result, as JSON. Later calls for the same effect will not run.",
    submit: "Record the result",
    isJson: true,
    initial: () => '{"ok": true}',
    request: (text) => ["resolve", { result: jsonFrom(text) }],
  },
  failed: {
    opener: "It did not happen",
    label: "What went wrong. A later call may then try the effect again.",
    submit: "Record the failure",
    initial: () => "A person checked, and it did not happen.",
    request: (text) => ["resolve", { error: { message: reasonFrom(text) || FORMS.failed.initial() } }],
  },
};

/** @param {ToolCall} call */
const formsFor = (call) => (call.resolvable ? ["happened", "failed"] : ["edit", "reject"]);
const signer = () => recall("name")?.trim() || undefined;

/** @param {PageContext} context */
export function decisionPage({ api, signal, id, query, inbox, tools, changed }) {
  const request = new CustomerRequest(api);
  const live = new Live(signal, load, (data) =>
    data && [data.call, ...data.below].every(callIsOver) ? 8000 : 1000,
  );
  /** @type {Acting[]} */
  const [deciding, cancelling] = [{}, {}];
  let draft = recall(`draft.${id}`) ?? { form: null, texts: {} };
  /** The `approval_id` of what the person has been shown. Only their own act replaces it. */
  let seen = null;
  let tooLate = false;

  const read = () => api.get(`tool-calls/${encodeURIComponent(id)}`);

  async function load() {
    const call = await read();
    await request.read(call);
    const below = call.child_job_id ? await callsBelow(api, await api.get(`jobs/${call.job_id}`), call) : [];
    return { call, below };
  }

  /** @param {ToolCall} call */
  function show(call) {
    live.data.call = call;
    live.refresh();
    changed();
  }

  /** @param {"approve" | "reject" | "resolve"} action */
  async function send(action, body) {
    const shown = action === "approve" ? { approval_id: seen } : {};
    try {
      const call = await api.post(`tool-calls/${id}/${action}`, { ...body, ...shown, by: signer() });
      if (body.arguments) seen = call.approval_id ?? seen;
      [draft, tooLate] = [{ form: null, texts: {} }, false];
      remember(`draft.${id}`, null);
      show(call);
      drawNow();
      document.getElementById("next").focus({ preventScroll: true });
    } catch (error) {
      if (error.status === 422) {
        const faults = error.message.replace(/^arguments: /, "");
        throw new Error(`That was not accepted, and nothing was decided.\n${faults}`);
      }
      if (error.status !== 409) throw error;
      const call = await read();
      show(call);
      tooLate = !needsPerson(call) || call.resolvable !== (action === "resolve");
      if (!tooLate && !hasChanged(call)) throw error;
    }
  }

  /** @param {ToolCall} call */
  const hasChanged = (call) => Boolean(call.approval_id) && call.approval_id !== seen;

  function openForm(form) {
    [draft.form, deciding.error] = [form, null];
    remember(`draft.${id}`, draft);
    drawNow();
    (document.querySelector("textarea") ?? document.querySelector("main")).focus();
  }

  /**
   * Unless `isOffered`, it only shows what was typed.
   * @param {ToolCall} call
   */
  function formView(call, isOffered) {
    const form = FORMS[draft.form];
    draft.texts[draft.form] ??= form.initial?.(call) ?? "";
    const text = draft.texts[draft.form];
    const onsubmit = () => {
      if (isOffered) return act(deciding, () => send.apply(null, form.request(draft.texts[draft.form])));
    };
    const oninput = ({ target }) => {
      draft.texts[draft.form] = target.value;
      remember(`draft.${id}`, draft);
    };
    const rows = Math.min(16, Math.max(2, text.split("\n").length));
    return h(
      "form",
      { key: draft.form, onsubmit, onkeydown: (event) => event.key === "Escape" && openForm(null) },
      field(
        form.label,
        h("textarea", { class: form.isJson && "mono", rows, spellcheck: "false", value: text, oninput }),
      ),
      h(
        "div.actions",
        {},
        isOffered && button(form.submit, null, { ...deciding, kind: form.kind ?? "primary" }),
        button(isOffered ? "Back" : "Close", () => openForm(null)),
      ),
    );
  }

  /** @param {ToolCall} call */
  function choices(call) {
    const approve = () => act(deciding, () => send("approve", {}));
    const hasApproved = api.me.person && call.approvals.some(({ person }) => person === api.me.person);
    return h(
      "div.actions",
      {},
      !call.resolvable &&
        !hasApproved &&
        button(approveLabel(call), approve, { ...deciding, kind: "primary" }),
      formsFor(call).map((name) => button(FORMS[name].opener, () => openForm(name))),
      signer() && h("span.muted.signer", {}, "as ", h("bdi", {}, signer())),
    );
  }

  /**
   * What keeps the person from deciding an open call, if anything does.
   * @param {ToolCall} call
   */
  function obstacle(call) {
    if (!api.can("approve")) return lacks("approve", "decide this");
    if (request.failed)
      return notice("warn", "What the customer last wrote could not be read. This page keeps trying.");
    if (!hasChanged(call)) {
      const missing = !call.resolvable && missingSignIn(api, call);
      return missing && h("p.muted", {}, sentence(missing));
    }
    const accept = () => {
      seen = call.approval_id;
      delete draft.texts.edit; // it began from the old arguments
    };
    return [
      notice(
        "warn",
        h("p", { role: "status" }, "Its arguments or reason have changed since you saw it. Read it again."),
      ),
      h("div.actions", {}, button("I have read the change", accept)),
    ];
  }

  function card({ call, below }) {
    seen ??= call.approval_id;
    const [isOpen, now] = [needsPerson(call), api.now()];
    const blocked = isOpen && obstacle(call);
    const expiry = isOpen && call.waiting?.until;
    return h(
      "article.card.decision",
      { "aria-label": call.name },
      h(
        "header",
        {},
        h("h1", {}, h("code", {}, call.name)),
        status(outcomeOf(call)),
        h("span.muted", {}, "Asked ", when(call.created_at, now), expiry && [", expires ", due(expiry, now)]),
      ),
      request.view(call),
      call.approval_reason &&
        h(
          "div.reason",
          {},
          h("span.muted", {}, `Why it ${call.status === "awaiting_approval" ? "needs" : "needed"} approval`),
          prose(call.approval_reason),
        ),
      value(argumentsOf(call)),
      filesIn(api, argumentsOf(call)),
      [...earlierApprovals(call), (call.resolvable || call.resolution) && call.decision].map(
        (approval) => approval && h("p.muted", {}, decided(call, approval, now)),
      ),
      call.waiting && h("p", {}, sentence(call.waiting.message), dueTime(call, now)),
      progressOf(call),
      call.resolvable && [
        call.error && failure(call.error),
        lastAttempt(call, now),
        verification(call),
        h("p.muted", {}, "Look in the system that this tool changes, then say what you found."),
      ],
      blocked,
      draft.form
        ? formView(call, isOpen && !blocked && formsFor(call).includes(draft.form))
        : isOpen && !blocked && choices(call),
      !isOpen && h("div.outcome.stack", { role: "status" }, outcome(api, call)),
      runningOn([call, ...below]),
      tooLate && notice("bad", "Your decision came too late, and was not recorded."),
      isOpen && problem(deciding.error),
      cancelCall({ api, tools, state: cancelling, call, below, done: show }),
    );
  }

  // It lies above the card, so that a second click on it can never land on a decision.
  function wayOn() {
    const next = nextCall(inbox.data, id);
    const others = inbox.data?.calls.filter((call) => call.id !== id).length;
    const jobId = live.data?.call.job_id;
    return h(
      "nav.way-on",
      { "aria-label": "Other calls" },
      query.get("from") === "try"
        ? h("a", { href: "#/try" }, "Back to the chat")
        : h("a", { href: "#/inbox" }, "Back to the inbox"),
      jobId && h("a", { href: address(`jobs/${jobId}`, { call: id }) }, "Open its job"),
      h(
        "a.button",
        { id: "next", href: next ? address(`calls/${next.id}`) : "#/inbox", "aria-keyshortcuts": "n" },
        next
          ? ["Next call", h("span.count", { title: count(others, "other call") }, others)]
          : "Go to the inbox",
      ),
    );
  }

  const gone = () =>
    empty(
      "alert",
      "There is no such call",
      "It may have been pruned or deleted, or it may belong to another tenant.",
    );

  return {
    view: () => h("div.narrow.stack", {}, wayOn(), live.error?.status === 404 ? gone() : loaded(live, card)),
  };
}

/**
 * How to sign in, if the call asks for a role or for known people and this sign-in would be refused.
 * @param {Api} api
 * @param {ToolCall} call
 */
function missingSignIn(api, call) {
  const role = call.approval_role;
  if (role && !api.me.keys_required)
    return `With no keys, nobody here has a role. Run \`toolq approve ${call.id} --by NAME --role ${role}\`.`;
  if (role && !api.me.roles.includes(role))
    return `To decide this, sign in as someone who has the role \`${role}\`.`;
  if (!(call.approvals_required > 1) || api.me.person) return null;
  if (api.can("vouch")) return !signer() && "To decide this, first give your name in the inbox.";
  return "To decide this, sign in as yourself, with your own key or by single sign-on. This key names nobody.";
}

/**
 * The call's own error leaves out an exception's text, which helps whoever has to find out what happened.
 * @param {ToolCall} call
 */
function lastAttempt(call, now) {
  const attempt = call.attempts.at(-1);
  const title = attempt && ["Its last attempt began ", when(attempt.started_at, now)];
  return attempt?.error && part(title, prose(attempt.error.message));
}

/** @param {ToolCall} call */
function approveLabel(call) {
  const share =
    call.approvals_required > 1 && ` (${call.approvals.length + 1} of ${call.approvals_required})`;
  return h("span", {}, `Approve ${call.name}`, call.user && [" for ", h("bdi", {}, call.user)], share);
}

/** @param {ToolCall} call */
function dueTime(call, now) {
  return call.waiting.reason === "scheduled" && [" It is due ", due(call.waiting.until, now), "."];
}

/**
 * @param {Api} api
 * @param {ToolCall} call
 */
function outcome(api, call) {
  const decision = call.resolution ?? call.decision;
  return [
    decision ? h("p", {}, decided(call, decision, api.now())) : h("p", {}, "This call needs no decision."),
    decision?.reason && prose(decision.reason),
    call.error && decision?.action !== "reject" && failure(call.error),
    call.status === "completed" && [value(call.result), filesIn(api, call.result)],
  ];
}

function reasonFrom(text) {
  if (text.length > MOST_REASON_CHARS)
    throw new Error(`Write at most ${count(MOST_REASON_CHARS, "character")}.`);
  return text.trim().toWellFormed();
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
