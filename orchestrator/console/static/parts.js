// Small pieces that every page uses.

import { withQuery } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { act } from "./live.js";
import { kept } from "./place.js";
import { count, exactly, relative, STATUSES } from "./words.js";

export const address = (path, query = {}) => withQuery(`#/${path}`, query);

export function status(value, label = STATUSES[value] ?? value) {
  return h("span.status", { "data-status": value }, icon(value), label);
}

export const liveWorkers = (workers) =>
  workers ? status("completed", count(workers, "live worker")) : status("failed", "No live worker");

export const agentOf = ({ agent, agent_version }) =>
  agent && [h("a", { href: address(`agents/${agent}`) }, agent), " ", h("code.muted", {}, agent_version)];

/** A time in the past, which stays there although this machine's clock may be a little behind. */
export const when = (moment, now) => due(moment, Math.max(now, Date.parse(moment)));

export function due(moment, now) {
  return h("time", { datetime: moment, title: exactly(moment) }, relative(moment, now));
}

export function heading(title, subtitle, ...actions) {
  return h(
    "header.heading",
    {},
    h("div", {}, h("h1", { tabindex: -1 }, title), subtitle && h("p.muted", {}, subtitle)),
    h("div.actions", {}, actions),
  );
}

/** `aria-disabled`, since a button that becomes `disabled` under the keyboard loses the focus. */
export function button(label, action, { kind = null, busy = false } = {}) {
  const props = { type: action ? "button" : "submit", class: kind, "aria-disabled": busy ? "true" : null };
  // The second half of a double click would land on whatever the first half has put there.
  const onclick = (event) => (event.detail > 1 ? event.preventDefault() : action?.(event));
  return h("button.button", { ...props, onclick }, label);
}

/** A button that asks before it makes its `request`. The answer "no" takes its place. */
export function confirmed(state, { ask, yes, no }, request) {
  const toggle = () => Object.assign(state, { asking: !state.asking, error: null });
  const send = () => act(state, () => request().then(() => (state.asking = false)));
  return [
    button(state.asking ? no : ask, toggle),
    state.asking && button(yes, send, { ...state, kind: "danger" }),
  ];
}

export function group(title, total, ...content) {
  return h("section.group", { "aria-label": title }, h("h2", {}, title, h("span.count", {}, total)), content);
}

export function field(label, control) {
  return h("label.field", {}, h("span", {}, label), control);
}

/** `options` are pairs of a value and its text. */
export function choice(label, value, options, pick, props) {
  return field(
    label,
    h(
      "select",
      { value, onchange: ({ target }) => pick(target.value), ...props },
      options.map(([value, text]) => h("option", { key: value, value }, text)),
    ),
  );
}

export function table(columns, body, kind = "table") {
  const head = columns.map((name) => h("th", { scope: "col" }, name));
  return h("table.card", { class: kind }, h("thead", {}, h("tr", {}, head)), body);
}

/** A panel whose content is made only while it is open. With a `key`, that is part of one's place. */
export function fold(props, summary, content) {
  const opened = props.key === undefined ? {} : kept(`fold ${props.class}`);
  const ontoggle = ({ target }) => (opened[props.key] = target.open);
  return h(
    "details",
    { ...props, open: opened[props.key] ?? props.open, ontoggle },
    h("summary", {}, icon("chevron"), summary),
    (_, details) => details.open && h("div.folded", {}, content()),
  );
}

/** Rows of [name, value]. A row with no value is left out. */
export function facts(rows) {
  const given = rows.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    {},
    given.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** Sets the `names` in one of toolq's own sentences as code. */
export function sentence(text) {
  return text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

export function notice(tone, ...content) {
  const role = tone === "bad" ? "alert" : null;
  return h("div.notice", { class: tone, role }, icon("alert"), h("div", {}, content));
}

export function problem(error) {
  return error && notice("bad", sentence(error.message));
}

/** Why a person's request failed, until they dismiss that. */
export function failed(state) {
  const dismiss = h("button.link", { type: "button", onclick: () => (state.error = null) }, "Dismiss");
  return state.error && notice("bad", sentence(state.error.message), " ", dismiss);
}

export function empty(picture, title, ...advice) {
  return h(
    "div.empty",
    {},
    icon(picture),
    h("h2", {}, title),
    advice.map((line) => h("p", {}, line)),
  );
}

export function lacks(scope, action) {
  return h("p.muted", {}, sentence(`To ${action}, sign in with a key that has the scope \`${scope}\`.`));
}

/**
 * A Live's data, under a notice while it cannot be refreshed.
 * @template T
 * @param {{data: T, error: any}} live
 * @param {(data: T) => unknown} view
 */
export function loaded({ data, error }, view) {
  const outlook = data ? " What you see may be out of date." : "";
  const passing = error && (error.status === 0 || error.status >= 500);
  return [
    error && notice("bad", sentence(error.message), outlook, passing && " This page keeps trying."),
    data ? view(data) : !error && h("p.loading", { role: "status", "aria-busy": "true" }, "Loading…"),
  ];
}
