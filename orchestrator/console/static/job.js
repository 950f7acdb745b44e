// One job: why it waits, what a person can do about it, and its panes.

import { cause } from "./cause.js";
import { Controls } from "./controls.js";
import { Conversation, previewOf } from "./conversation.js";
import { Decisions } from "./decisions.js";
import { detachedPane } from "./detached.js";
import { h } from "./dom.js";
import { lastList } from "./jobs.js";
import { Live } from "./live.js";
import { isDirect, jobIsOver, jobStatus, needsPerson } from "./outcomes.js";
import { address, agentOf, empty, facts, fold, loaded, notice, when } from "./parts.js";
import { replayPane, replaysPane } from "./replay.js";
import { Requests } from "./requests.js";
import { readJob } from "./results.js";
import { treePane } from "./tree.js";
import { value } from "./value.js";
import { waterfall } from "./waterfall.js";
import { between, dollars, duration, number } from "./words.js";

// Each takes the page's context and `refresh`, and gives {title, wide, load(job), view(data)}. What its `load`
// gives is added to `data`. A pane whose `view` gives nothing is left out.
const PANES = [detachedPane, replayPane, replaysPane, treePane, timelinePane, conversationPane];

export function jobPage(context) {
  const { api, signal, id, query, changed } = context;
  const refresh = () => (live.refresh(), changed());
  const panes = PANES.map((pane) => pane({ ...context, refresh }));
  const requests = new Requests(api);
  let policies;
  // It asks rather than listens, since a worker's death changes why a job waits without any event.
  const live = new Live(signal, load, (data) => (data && jobIsOver(data.job) ? 8000 : 1000));
  const decisions = new Decisions(api, refresh, query.get("call"));
  const controls = new Controls(api, (job) => ((live.data.job = job), refresh()));

  async function load(before) {
    if (id.startsWith("call_")) {
      const call = await api.get(`tool-calls/${encodeURIComponent(id)}`);
      if (!signal.aborted) location.replace(address(`jobs/${call.job_id}`, { call: id }));
      return null;
    }
    const job = await readJob(api, id, before?.job);
    const [laterJob, tools, ...ofPanes] = await Promise.all([
      job.status === "failed" && laterJobThan(job),
      !policies && api.all("tools"),
      ...panes.map((pane) => pane.load(job)),
    ]);
    policies ??= new Map(tools.map((tool) => [tool.name, tool.policy]));
    const data = Object.assign({ job, laterJob, policies }, ...ofPanes);
    await requests.read(callsOf(data).filter(needsPerson));
    return data;
  }

  async function laterJobThan({ id, conversation_id }) {
    return (await api.get("jobs", { conversation_id, after: id, order: "asc", limit: 1, results: "false" }))
      .data[0]?.id;
  }

  function view(data) {
    const [{ job }, now] = [data, api.now()];
    const card = ({ title, wide }, content) =>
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
        h("div.actions", {}, controls.buttons(data)),
      ),
      summary(data, now),
      controls.notices(data),
      cause(job, now),
      job.truncated && notice("warn", "The model stopped its answer at its limit on tokens."),
      decisions.among(callsOf(data), { requests }),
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

function summary({ job, steps }, now) {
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
    ["Model", job.model || "None: a direct call"],
    ["Tokens", !isDirect(job) && `${number(input_tokens)} in, ${number(output_tokens)} out`],
    ["Cost", total_tokens > 0 && (cost === null ? "No price" : dollars(cost))],
    ["Follows", job.follows && h("a", { href: address(`jobs/${job.follows}`) }, "A detached call")],
    ["Conversation", !isDirect(job) && jobsWith("conversation_id")],
    ["User", jobsWith("user")],
  ]);
}

function timelinePane({ api, query }) {
  let turnAt;

  /** When the jobs before it in its conversation had ended. */
  async function readTurnAt({ id, conversation_id, input_position }) {
    if (input_position === 0) return 0;
    const { data } = await api.get("jobs", { conversation_id, after: id, limit: 5, results: "false" });
    return Math.max(0, ...data.map((job) => Date.parse(job.finished_at) || 0));
  }

  return {
    title: "Timeline",
    async load(job) {
      if (job.input_position !== null) turnAt ??= await readTurnAt(job);
      return { steps: await api.all(`jobs/${job.id}/steps`), turnAt: turnAt ?? Infinity };
    },
    view: (data) => waterfall(data, api.now(), query.get("call")),
  };
}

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
