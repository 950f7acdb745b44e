// The calls that wait for someone, oldest first.

import { Decisions, nameField } from "./decisions.js";
import { h } from "./dom.js";
import { LiveList } from "./list.js";
import { Live } from "./live.js";
import { callIsOver, outcomeOf } from "./outcomes.js";
import { address, button, empty, fold, heading, loaded, status, when } from "./parts.js";
import { kept } from "./place.js";
import { Requests } from "./requests.js";
import { glimpse, value } from "./value.js";

const AT_ONCE = 25;
const MOST = 1000;
const APPROVALS = { title: "Approvals", filter: { status: "awaiting_approval" } };
const UNKNOWN = { title: "Unknown outcomes", filter: { resolvable: true } };
const RESULTS = {
  title: "Awaiting a client's result",
  filter: { status: "awaiting_result" },
  note: "Other programs run these tools, or were handed their work. There is nothing to do here.",
};

/** The sidebar's figure, as text. */
export function inboxCount(api, signal) {
  const load = async () => {
    const ask = ({ filter }) => api.get("tool-calls", { ...filter, limit: AT_ONCE });
    const pages = await Promise.all([APPROVALS, UNKNOWN].map(ask));
    const total = pages.flatMap((page) => page.data).length;
    return total ? `${total}${pages.some((page) => page.next) ? "+" : ""}` : "";
  };
  return new Live(signal, load, () => 5000);
}

export function inboxPage({ api, signal, changed }) {
  const groups = [APPROVALS, UNKNOWN, RESULTS].map((group) => ({
    ...group,
    list: new LiveList(),
    size: kept(group.title, { limit: AT_ONCE }),
  }));
  const requests = new Requests(api);
  const decisions = new Decisions(api, () => (live.refresh(), changed()));
  const live = new Live(signal, () => Promise.all(groups.map(load)));

  async function load({ filter, note, list, size }) {
    const page = await api.get("tool-calls", { ...filter, order: "asc", limit: size.limit });
    if (!note) await requests.read(page.data);
    const calls = await list.withDeparted(page.data, (call) =>
      callIsOver(call) ? call : api.get(`tool-calls/${call.id}`),
    );
    return { calls, more: page.next !== null };
  }

  const jobLink = (call) =>
    h("a", { href: address(`jobs/${call.job_id}`, { call: call.id }) }, "Open its job");

  const card = (call) => decisions.card(call, requests.of(call, jobLink(call)));

  function awaited(call) {
    const summary = [
      h("span.line", {}, h("strong", {}, call.name), " ", glimpse(call.arguments)),
      status(call.deleted ? "deleted" : outcomeOf(call)),
    ];
    return fold({ key: call.id, class: "exchange" }, summary, () => [
      value(call.arguments),
      h("p.muted", {}, "Asked ", when(call.created_at, api.now()), ". ", jobLink(call)),
    ]);
  }

  function section({ title, note, list, size }, { calls, more }) {
    const rows = list.view("div.stack", calls, note ? awaited : card);
    const showMore = () => ((size.limit += AT_ONCE), live.refresh());
    return (
      rows &&
      h(
        "section.group",
        { "aria-label": title },
        h(
          "h2",
          {},
          title,
          h("span.count", {}, `${calls.rows.length}${more ? "+" : ""}`),
          list.catchUpButton(),
        ),
        note ? h("div.card.padded.stack", {}, h("p.muted", {}, note), rows) : rows,
        more && size.limit < MOST && button("Show more", showMore),
      )
    );
  }

  function sections(data) {
    const all = groups.map((group, index) => section(group, data[index]));
    if (all.some(Boolean)) return all;
    return empty("inbox", "Nothing needs you", [
      "Calls of tools with ",
      h("code", {}, "approval=True"),
      " wait here, and so do those whose outcome is unknown.",
    ]);
  }

  return {
    view: () =>
      h(
        "div.narrow.stack",
        {},
        heading("Inbox", "Calls that wait for a person, oldest first.", api.can("approve") && api.me.key !== "oidc" && nameField()),
        loaded(live, sections),
      ),
  };
}
