// The list of jobs. Its filters and its page are in the address, so a link shows the same list.

import { h } from "./dom.js";
import { Filters, namesOf, PERIOD } from "./filters.js";
import { act, Live } from "./live.js";
import { recall, remember } from "./memory.js";
import { isDirect, jobStatus } from "./outcomes.js";
import { address, button, empty, field, heading, loaded, problem, sentence, table, when } from "./parts.js";
import { between, dollars, isFinal, number, STATUSES, used } from "./words.js";

const PAGE_SIZE = 25;
const JOB_STATUSES = ["queued", "in_progress", "requires_action", "completed", "failed", "cancelled"];
const TROUBLES = { failed: "A call failed", resolvable: "Outcome unknown" };

/** The address of the list as it was last seen, with its filters. */
export const lastList = () => recall("jobs") ?? "#/jobs";

/** @param {PageContext} context */
export function jobsPage(context) {
  const { api, signal, tools } = context;
  const finding = {};
  const agents = new Live(
    signal,
    () => api.all("agents"),
    () => 30_000,
  );
  const filters = new Filters(
    "jobs",
    {
      status: {
        label: "Status",
        any: "Any status",
        options: () => JOB_STATUSES.map((each) => [each, STATUSES[each]]),
      },
      with_call: { label: "Calls", any: "Any outcome", options: () => Object.entries(TROUBLES) },
      agent: { label: "Agent", any: "Any agent", options: (chosen) => namesOf(agents.data, chosen) },
      tool: { label: "Tool", any: "Any tool", options: (chosen) => namesOf(tools.data, chosen) },
      user: { label: "User", any: "Any user" },
      conversation_id: { label: "Conversation", any: "Any conversation" },
      schedule: { label: "Schedule", onlyIfSet: true, pattern: /^\w(?:[\w.:@+=]|-){0,199}$/ },
      ...PERIOD,
    },
    context,
  );
  const jobs = new Live(signal, () =>
    api.get("jobs", { ...filters.values, after: filters.trail.at(-1), limit: PAGE_SIZE, results: "false" }),
  );
  remember("jobs", filters.address());

  async function find(text) {
    const id = text.match(/\b(job|call)_[0-9a-f]+/i)?.[0].toLowerCase();
    if (!id)
      throw new Error("An id starts with `job_` or `call_`. For a conversation's id, use its own field.");
    // A wrong id is reported here.
    await (id.startsWith("job_") ? api.get(`jobs/${id}`) : api.get(`tool-calls/${id}`));
    location.hash = address(`jobs/${id}`);
  }

  function controls() {
    const onsubmit = ({ target }) => act(finding, () => find(target.querySelector("input").value));
    return h(
      "div.filters",
      {},
      filters.controls(),
      h(
        "form.find",
        { role: "search", onsubmit, oninput: () => (finding.error = null) },
        field("Find by id", h("input", { type: "search", required: true, placeholder: "job_… or call_…" })),
        button("Find", null, finding),
      ),
    );
  }

  function list({ data, next }) {
    if (!data.length) return nothing(filters.isNarrowed);
    const columns = ["Status", "Job", "Tools", "Tokens, cost", "Duration", "Created"];
    return [
      table(
        columns,
        h(
          "tbody",
          {},
          data.map((job) => row(job, api.now())),
        ),
        "jobs",
      ),
      filters.pager(next),
    ];
  }

  return {
    update(query) {
      filters.update(query);
      finding.error = null;
      jobs.restart();
      remember("jobs", filters.address());
    },
    view: () => [heading("Jobs", "Newest first."), controls(), problem(finding.error), loaded(jobs, list)],
  };
}

/** @param {Job} job */
function kindOf(job) {
  if (isDirect(job)) return "Direct call";
  if (job.schedule) return `Schedule ${job.schedule}`;
  return job.replay_of ? "Replay" : job.follows ? "Follow-up" : job.parent_call_id && "Sub-agent";
}

/** @param {Job} job */
function row(job, now) {
  const names = [...new Set(job.tool_calls.map((call) => call.name))];
  // Sub-agents' jobs have rows of their own, so a column's figures add up.
  const { total_tokens, cost } = job.own_usage ?? job.usage;
  const whose = [kindOf(job), job.agent, job.user].map((text) => text && [h("bdi", {}, text), " · "]);
  const why = job.waiting?.message ?? job.error?.message.slice(0, 2000);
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
      h(
        "div.line.muted.news",
        { class: why && "why", dir: "auto", title: why },
        (job.waiting ? sentence(why) : why) || job.output?.slice(0, 300),
      ),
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
    h(
      "td",
      { title: job.own_usage && `With its sub-agents: ${used(job.usage)}` },
      isDirect(job) ? "–" : number(total_tokens),
      cost > 0 && h("div", {}, dollars(cost)),
    ),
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
