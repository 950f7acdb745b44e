// The audit log, and its export.

import { h } from "./dom.js";
import { Filters, namesOf, PERIOD } from "./filters.js";
import { sourceOf } from "./json.js";
import { act, Live } from "./live.js";
import { address, button, empty, facts, failed, fold, heading, loaded } from "./parts.js";
import { download, glimpse, prose, value } from "./value.js";
import { exactly, visible } from "./words.js";

const PAGE_SIZE = 50;
const KINDS = [
  "call.approved",
  "call.rejected",
  "call.resolved",
  "call.ended",
  "tool.paused",
  "tool.resumed",
];
const KIND = /^(call|key|tenant|tool|schedule|user)\.[a-z_]{1,30}$/;
/** @type {(keyof AuditEntry)[]} */
const COLUMNS = [
  "id",
  "at",
  "kind",
  "person",
  "key",
  "tool",
  "call_id",
  "job_id",
  "user",
  "agent",
  "agent_version",
  "arguments",
  "reason",
  "outcome",
];

/** @param {PageContext} context */
export function auditPage(context) {
  const { api, signal, tools } = context;
  const kinds = new Set(KINDS);
  const kindOptions = (chosen) =>
    namesOf(
      [...kinds].map((name) => ({ name })),
      KIND.test(chosen) && chosen,
    );
  const filters = new Filters(
    "audit",
    {
      kind: { label: "Kind", any: "Any kind", options: kindOptions },
      tool: { label: "Tool", any: "Any tool", options: (chosen) => namesOf(tools.data, chosen) },
      person: { label: "Person", any: "Anyone" },
      user: { label: "User", any: "Any user" },
      ...PERIOD,
    },
    context,
  );
  const exporting = {};
  const live = new Live(signal, load, () => 5000);

  async function load() {
    const page = await api.get("audit", { ...filters.values, after: filters.trail.at(-1), limit: PAGE_SIZE });
    for (const entry of page.data) kinds.add(entry.kind);
    return page;
  }

  async function exportAll() {
    const entries = await api.all("audit", { ...filters.values, limit: 1000 });
    const rows = [COLUMNS, ...entries.map((entry) => COLUMNS.map((name) => entry[name]))];
    download(new Blob(rows.map((row) => `${row.map(cell).join(",")}\r\n`)), "audit.csv");
  }

  function list({ data, next }) {
    if (!data.length && filters.isNarrowed)
      return empty("audit", "No entry matches", h("a", { href: "#/audit" }, "Show all entries"));
    if (!data.length) return empty("audit", "Nothing has been recorded yet");
    return [h("div.card.entries", {}, data.map(entryView)), filters.pager(next)];
  }

  return {
    update(query) {
      filters.update(query);
      live.restart();
    },
    view: () => [
      heading(
        "Audit log",
        "Decisions, effects and changes of access, newest first.",
        button("Export as CSV", () => act(exporting, exportAll), exporting),
      ),
      h("div.filters", {}, filters.controls()),
      failed(exporting),
      loaded(live, list),
    ],
  };
}

/** @param {AuditEntry} entry */
function entryView(entry) {
  const link = (path, id) => id && h("a", { href: address(`${path}/${id}`) }, id);
  const summary = [
    h("time.muted", { datetime: entry.at }, exactly(entry.at)),
    h("strong", {}, entry.kind),
    h("code.line", {}, entry.tool, " ", entry.arguments && glimpse(entry.arguments)),
    h("bdi.line.muted", {}, entry.person ?? entry.key ?? entry.outcome),
  ];
  return fold({ key: entry.id, class: "entry" }, summary, () => [
    facts([
      ["Person", entry.person],
      ["Key", entry.key],
      ["User", entry.user],
      ["Agent", entry.agent && `${entry.agent} ${entry.agent_version}`],
      ["Outcome", entry.outcome],
      ["Call", link("calls", entry.call_id)],
      ["Job", link("jobs", entry.job_id)],
    ]),
    entry.reason && prose(entry.reason),
    entry.arguments && value(entry.arguments),
  ]);
}

/** Every cell is quoted, and one that a spreadsheet would run as a formula begins with an apostrophe. */
function cell(content) {
  const text = visible(content === null ? "" : typeof content === "string" ? content : sourceOf(content));
  const isFormula = /^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
