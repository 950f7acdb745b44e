// The list of jobs. Its filters and its page are in the address, so a link shows the same list.

import { h } from "./dom.js";
import { LiveList } from "./list.js";
import { Live, act } from "./live.js";
import { recall, remember } from "./memory.js";
import { isDirect, jobIsOver, jobStatus } from "./outcomes.js";
import {
  address,
  button,
  choice,
  empty,
  field,
  heading,
  loaded,
  problem,
  sentence,
  table,
  when,
} from "./parts.js";
import { STATUSES, between, dollars, isFinal, number } from "./words.js";

const PAGE_SIZE = 25;
const JOB_STATUSES = ["queued", "in_progress", "requires_action", "completed", "failed", "cancelled"];
// By the API's parameter. One with `options({tools, agents}, chosen)` is picked from a list, and any other is typed.
const FILTERS = {
  status: {
    label: "Status",
    any: "Any status",
    options: () => JOB_STATUSES.map((each) => [each, STATUSES[each]]),
  },
  with_call: {
    label: "Calls",
    any: "Any outcome",
    options: () => Object.entries({ failed: "A call failed", resolvable: "Outcome unknown" }),
  },
  agent: { label: "Agent", any: "Any agent", options: ({ agents }, chosen) => namesOf(agents, chosen) },
  tool: { label: "Tool", any: "Any tool", options: ({ tools }, chosen) => namesOf(tools, chosen) },
  user: { label: "User", any: "Any user" },
  conversation_id: { label: "Conversation", any: "Any conversation" },
};

const namesOf = (offered = [], chosen) =>
  [...new Set([...offered.map((each) => each.name), chosen])]
    .filter(Boolean)
    .sort()
    .map((name) => [name, name]);

/** The address of the list as it was last seen, with its filters. */
export const lastList = () => recall("jobs") ?? "#/jobs";

export function jobsPage({ api, signal, query }) {
  const finding = {};
  let rows = new LiveList({ newestFirst: true });
  const filters = () => Object.fromEntries(Object.keys(FILTERS).map((name) => [name, query.get(name)]));
  // The cursors of all the pages that led here, which is what "Newer" goes back along.
  const cursors = () => query.get("after")?.split(",") ?? [];
  const pageAt = (trail) => address("jobs", { ...filters(), after: trail.join(",") });
  const filter = (change) => (location.hash = address("jobs", { ...filters(), ...change }));
  const offered = new Live(
    signal,
    async () => ({ tools: await api.all("tools"), agents: await api.all("agents") }),
    () => 30_000,
  );
  const jobs = new Live(signal, load);
  remember("jobs", pageAt(cursors()));

  async function load() {
    const page = await api.get("jobs", {
      ...filters(),
      after: cursors().at(-1),
      limit: PAGE_SIZE,
      results: "false",
    });
    const read = (job) =>
      jobIsOver(job) && job.status !== "failed" ? job : api.get(`jobs/${job.id}`, { results: "false" });
    return { ...(await rows.withDeparted(page.data, read)), more: page.next !== null };
  }

  async function find(text) {
    const id = text.match(/\b(job|call)_[0-9a-f]+/i)?.[0].toLowerCase();
    if (!id)
      throw new Error("An id starts with `job_` or `call_`. For a conversation's id, use its own field.");
    await api.get(`${id.startsWith("job_") ? "jobs" : "tool-calls"}/${id}`); // a wrong id is reported here
    location.hash = address(`jobs/${id}`);
  }

  function control([name, { label, any, options }]) {
    const value = query.get(name) ?? "";
    const onchange = ({ target }) => filter({ [name]: target.value.trim() });
    if (!options) return field(label, h("input", { value, placeholder: any, onchange }));
    const choices = [["", any], ...options(offered.data ?? {}, value)];
    return choice(label, value, choices, (picked) => filter({ [name]: picked }));
  }

  function controls() {
    const onsubmit = ({ target }) => act(finding, () => find(target.querySelector("input").value));
    return h(
      "div.filters",
      {},
      Object.entries(FILTERS).map(control),
      h(
        "form.find",
        { role: "search", onsubmit, oninput: () => (finding.error = null) },
        field("Find by id", h("input", { type: "search", required: true, placeholder: "job_… or call_…" })),
        button("Find", null, finding),
      ),
    );
  }

  function list(data) {
    const trail = cursors();
    const columns = ["Status", "Job", "Tools", "Tokens, cost", "Duration", "Created"];
    const body = rows.view("tbody", data, (job) => row(job, api.now()));
    if (!body) return nothing(trail.length || Object.values(filters()).some(Boolean));
    return [
      table(columns, body, "jobs"),
      h(
        "nav.pager",
        { "aria-label": "More jobs" },
        trail.length > 0 && h("a.button", { href: pageAt(trail.slice(0, -1)) }, "Newer"),
        data.more && h("a.button", { href: pageAt([...trail, rows.shown.at(-1).id]) }, "Older"),
      ),
    ];
  }

  return {
    update(newQuery) {
      query = newQuery;
      rows = new LiveList({ newestFirst: true });
      jobs.data = jobs.error = finding.error = null;
      jobs.refresh();
      remember("jobs", pageAt(cursors()));
    },
    view() {
      const content = loaded(jobs, list);
      return [
        heading("Jobs", ["Newest first. ", rows.catchUpButton()]),
        controls(),
        problem(finding.error),
        content,
      ];
    },
  };
}

function kindOf(job) {
  if (isDirect(job)) return "Direct call";
  return job.replay_of ? "Replay" : job.follows ? "Follow-up" : job.parent_call_id && "Sub-agent";
}

function row(job, now) {
  const names = [...new Set(job.tool_calls.map((call) => call.name))];
  const { total_tokens, cost } = job.usage;
  const whose = [kindOf(job), job.agent, job.user].map((text) => text && [h("bdi", {}, text), " · "]);
  const why = job.waiting ? sentence(job.waiting.message) : job.error?.message.slice(0, 300);
  // Not a link stretched over the row: in WebKit that covers the whole window.
  const onclick = ({ target, currentTarget }) =>
    !target.closest("a") && getSelection().isCollapsed && currentTarget.querySelector("a").click();
  return h(
    "tr",
    { key: job.id, onclick },
    h("td", {}, jobStatus(job)),
    h(
      "td",
      {},
      h("a.line", { href: address(`jobs/${job.id}`), dir: "auto" }, job.preview.trim() || job.id),
      h("div.line.muted", {}, whose, job.conversation_id),
      // Always there, so that a row keeps its height as its job moves.
      h("div.line.muted.news", { class: why && "why", dir: "auto" }, why || job.output?.slice(0, 300)),
    ),
    h(
      "td",
      {},
      h(
        "div.chips",
        {},
        names.slice(0, 2).map((name) => h("code.chip", {}, name)),
        names.length > 2 && h("span.muted", {}, `+${names.length - 2}`),
      ),
    ),
    h("td", {}, isDirect(job) ? "–" : number(total_tokens), cost > 0 && h("div", {}, dollars(cost))),
    h("td", {}, between(job.created_at, isFinal(job) ? job.finished_at : now)),
    h("td", {}, when(job.created_at, now)),
  );
}

function nothing(filtered) {
  if (filtered) return empty("jobs", "No job matches", h("a", { href: "#/jobs" }, "Show all jobs"));
  return empty(
    "jobs",
    "No jobs yet",
    [h("a", { href: "#/try" }, "Try your tools in a chat"), ", or send a job from a terminal:"],
    h("code", {}, 'toolq run "What is 17% of 2,340?"'),
  );
}
