// One job: why it waits, what a person can do about it, and its panes.

import { callList } from "./calls.js";
import { cause } from "./cause.js";
import { Controls } from "./controls.js";
import { Conversation, previewOf } from "./conversation.js";
import { h } from "./dom.js";
import { lastList } from "./jobs.js";
import { Live } from "./live.js";
import { callIsOver, isDirect, jobIsOver, jobStatus, modelsOf, needsPerson } from "./outcomes.js";
import { address, agentOf, empty, facts, fold, loaded, notice, when } from "./parts.js";
import { replayPane, replaysPane } from "./replay.js";
import { readJob } from "./results.js";
import { treePane } from "./tree.js";
import { value } from "./value.js";
import { waterfall } from "./waterfall.js";
import { between, dollars, duration, number } from "./words.js";

// Each takes the page's context and `refresh`, and gives {title, wide, load(job), view(data)}. What its `load`
// gives is added to `data`. A pane whose `view` gives nothing is left out.
const PANES = [detachedPane, replayPane, replaysPane, treePane, timelinePane, conversationPane];

/** @param {PageContext} context */
export function jobPage(context) {
  const { api, signal, id, tools, changed } = context;
  const refresh = () => {
    live.refresh();
    changed();
  };
  const panes = PANES.map((pane) => pane({ ...context, refresh }));
  // It asks rather than listens, since a worker's death changes why a job waits without any event.
  const live = new Live(signal, load, (data) =>
    data && jobIsOver(data.job) && data.callsBelow.every(callIsOver) ? 8000 : 1000,
  );
  const controls = new Controls(api, (job) => {
    live.data.job = job;
    refresh();
  });

  async function load(before) {
    if (id.startsWith("call_")) {
      const call = await api.get(`tool-calls/${encodeURIComponent(id)}`);
      if (!signal.aborted) location.replace(address(`jobs/${call.job_id}`, { call: id }));
      return null;
    }
    const job = await readJob(api, id, before?.job);
    const [laterJob, ...ofPanes] = await Promise.all([
      job.status === "failed" && laterJobThan(job),
      ...panes.map((pane) => pane.load(job)),
    ]);
    return Object.assign({ job, laterJob }, ...ofPanes);
  }

  async function laterJobThan({ id, conversation_id }) {
    return (await api.get("jobs", { conversation_id, after: id, order: "asc", limit: 1, results: "false" }))
      .data[0]?.id;
  }

  function view(data) {
    /** @type {Job} */
    const job = data.job;
    const now = api.now();
    const card = ({ title, wide = false }, content) =>
      content &&
      h(
        "section.card",
        { key: title, class: wide && "wide", "aria-label": title },
        h("h2", {}, title),
        content,
      );
    return [
      h(
        "header.heading",
        {},
        h(
          "div",
          {},
          h("p.crumbs", {}, h("a", { href: lastList() }, "Jobs"), "/", h("code", {}, job.id)),
          h("h1", { dir: "auto" }, previewOf(job) || "A job with no text"),
        ),
        h("div.actions", {}, controls.buttons(job, data.laterJob)),
      ),
      summary(job, data.steps, now),
      controls.notices(callsOf(data), tools),
      cause(job, data.callsBelow, now),
      job.truncated && notice("warn", "The model stopped its answer at its limit on tokens."),
      callList(
        callsOf(data).filter(
          (call) => needsPerson(call) || (!call.detached && call.waiting?.reason === "scheduled"),
        ),
        now,
      ),
      h(
        "div.split",
        {},
        panes.map((pane) => card(pane, pane.view(data))),
      ),
    ];
  }

  const gone = () =>
    empty(
      "alert",
      "There is no such job",
      "It may have been pruned or deleted, or it may belong to another tenant.",
      h("a", { href: lastList() }, "Go to the jobs"),
    );

  return { view: () => (live.error?.status === 404 ? gone() : loaded(live, view)) };
}

const callsOf = ({ job, callsBelow }) => [...job.tool_calls, ...callsBelow];

/**
 * @param {Step[]} steps
 * @param {Job} job
 */
function summary(job, steps, now) {
  const { input_tokens, output_tokens, total_tokens, cost } = job.usage;
  const jobsWith = (name) => job[name] && h("a", { href: address("jobs", { [name]: job[name] }) }, job[name]);
  const paused = steps
    .flatMap((step) => step.pauses)
    .reduce((total, pause) => total + Date.parse(pause.retried_at) - Date.parse(pause.failed_at), 0);
  return facts([
    ["Status", jobStatus(job)],
    ["Created", when(job.created_at, now)],
    [
      "Duration",
      [between(job.created_at, job.finished_at ?? now), paused > 0 && `, ${duration(paused)} of it failed`],
    ],
    ["Agent", agentOf(job)],
    ["Overrides", job.overrides.length > 0 && job.overrides.join(", ")],
    ["Model", modelsOf(job, steps) || "None: a direct call"],
    ["Tokens", !isDirect(job) && `${number(input_tokens)} in, ${number(output_tokens)} out`],
    ["Cost", total_tokens > 0 && (cost === null ? "No price" : dollars(cost))],
    ["Schedule", jobsWith("schedule")],
    ["Follows", job.follows && h("a", { href: address(`jobs/${job.follows}`) }, "A detached call")],
    ["Conversation", !isDirect(job) && jobsWith("conversation_id")],
    ["User", jobsWith("user")],
  ]);
}

/** @param {PageContext} context */
function detachedPane({ api }) {
  return {
    title: "Detached calls",
    wide: true,
    load: () => ({}),
    view({ job }) {
      const rows = callList(
        job.tool_calls.filter((call) => call.detached),
        api.now(),
      );
      const note =
        "The job went on without these. Each one's outcome starts a follow-up, unless it is cancelled.";
      return rows && [rows, h("p.muted.footnote", {}, note)];
    },
  };
}

/** @param {PageContext} context */
function timelinePane({ api, query }) {
  return {
    title: "Timeline",
    /** @param {Job} job */
    load: async (job) => ({ steps: await api.all(`jobs/${job.id}/steps`) }),
    view: (data) => waterfall(api, data, query.get("call")),
  };
}

/** @param {PageContext} context */
function conversationPane({ api }) {
  const conversation = new Conversation(api);
  const extra = (name, content) => fold({ key: name, class: "extra" }, name, () => value(content));
  return {
    title: "Conversation",
    load: (job) => !isDirect(job) && conversation.follow(job),
    view: ({ job }) => [
      isDirect(job) ? h("p.muted.padded", {}, "A direct call has no messages.") : conversation.view(job),
      job.parsed !== null && extra("Parsed output", job.parsed),
      job.metadata.text !== "{}" && extra("Metadata", job.metadata),
    ],
  };
}
