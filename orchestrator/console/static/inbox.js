// The calls that wait for someone, oldest first.

import { callList } from "./calls.js";
import { h } from "./dom.js";
import { Live } from "./live.js";
import { recall, remember } from "./memory.js";
import { empty, field, group, heading, loaded } from "./parts.js";
import { number } from "./words.js";

const MOST = 1000;
const OLDEST = /** @type {const} */ ({ order: "asc", limit: MOST, results: "false" });

/**
 * The calls that need a person, for the sidebar, the inbox and "Next call".
 * @param {Api} api
 */
export function watchInbox(api, signal) {
  async function load() {
    const [approvals, unknown] = await Promise.all([
      api.get("tool-calls", { ...OLDEST, status: "awaiting_approval" }),
      api.get("tool-calls", { ...OLDEST, resolvable: true }),
    ]);
    const calls = [...approvals.data, ...unknown.data];
    return {
      approvals,
      unknown,
      calls,
      total: totalOf({ data: calls, next: approvals.next ?? unknown.next }),
    };
  }
  return new Live(signal, load, () => 3000);
}

export const totalOf = ({ data, next }) => data.length > 0 && `${number(data.length)}${next ? "+" : ""}`;

/** The oldest call after this one, or else the oldest of all. Ids sort by age. */
export function nextCall(waiting, id) {
  const others = (waiting?.calls ?? [])
    .filter((call) => call.id !== id)
    .sort((a, b) => (a.id < b.id ? -1 : 1));
  return others.find((call) => call.id > id) ?? others[0];
}

/** @param {PageContext} context */
export function inboxPage({ api, signal, inbox }) {
  const results = new Live(
    signal,
    () => api.get("tool-calls", { ...OLDEST, status: "awaiting_result", limit: 100 }),
    () => 5000,
  );
  inbox.refresh();

  const section = (title, page, note = "") =>
    page?.data.length > 0 &&
    group(title, totalOf(page), note && h("p.muted", {}, note), callList(page.data, api.now()));

  function sections({ approvals, unknown }) {
    const all = [
      section("Approvals", approvals),
      section("Unknown outcomes", unknown),
      section(
        "Awaiting a client's result",
        results.data,
        "Other programs run these tools, or were handed their work. There is nothing to do here.",
      ),
    ];
    if (all.some(Boolean)) return all;
    return empty("inbox", "Nothing needs you", [
      "Calls of tools with ",
      h("code", {}, "approval=True"),
      " wait here, and so do those whose outcome is unknown.",
    ]);
  }

  const oninput = ({ target }) => remember("name", target.value);
  const nameField = () =>
    field(
      "Your name, for the record",
      h("input", { value: recall("name") ?? "", maxlength: 200, placeholder: "Optional", oninput }),
    );

  return {
    view: () =>
      h(
        "div.narrow.stack",
        {},
        heading(
          "Inbox",
          "Calls that wait for a person, oldest first. Open one to decide it.",
          api.can("approve") && api.me.key !== "oidc" && nameField(),
        ),
        loaded(inbox, sections),
      ),
  };
}
