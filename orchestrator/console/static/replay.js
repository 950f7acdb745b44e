// A replay beside the job that it runs again, and a job's list of its replays.

import { orNull } from "./api.js";
import { h } from "./dom.js";
import { argumentsOf, isDirect, jobStatus, modelsOf } from "./outcomes.js";
import { address, agentOf, status, when } from "./parts.js";
import { kept } from "./place.js";
import { failure, prose, value } from "./value.js";
import { isFinal, used } from "./words.js";

const AT_ONCE = 5;
const MOST = 1000;

/** @param {ToolCall} call */
const callView = (call) =>
  h(
    "li.part",
    {},
    h(
      "p",
      {},
      h("code", {}, call.name),
      call.error?.code === "not_recorded" && [" ", h("span.chip", {}, "Not in the original")],
    ),
    value(call.decision?.original_arguments ?? argumentsOf(call)),
  );

const ASPECTS = {
  // A replay's calls end at once, so how the original's calls went on is no difference between the two.
  Status: (job) => status(job.status),
  Agent: agentOf,
  Model: (job) => job.models,
  Instructions: (job) => job.instructions && prose(job.instructions),
  Calls: (job) => job.tool_calls.length > 0 && h("ol.stack", {}, job.tool_calls.map(callView)),
  Answer: (job) => (job.error ? failure(job.error) : job.output && prose(job.output)),
  Used: (job) => used(job.usage),
};

/**
 * @param {Api} api
 * @param {Job} job
 */
const readModels = async (api, job) => modelsOf(job, await api.all(`jobs/${job.id}/steps`));

/** @param {PageContext} context */
export function replayPane({ api }) {
  const described = async (/** @type {Job} */ job) => ({
    ...job,
    instructions: (await api.get(`jobs/${job.id}/settings`)).instructions,
    models: await readModels(api, job),
  });

  function row([name, view], jobs) {
    const cells = jobs.map(view);
    return (
      cells.some(Boolean) &&
      h(
        "tr",
        { key: name },
        h("th", { scope: "row" }, name),
        cells.map((cell) => h("td", {}, cell || h("span.muted", {}, "None"))),
      )
    );
  }

  return {
    title: "Replay",
    wide: true,
    /** @param {Job} job */
    async load(job) {
      if (!job.replay_of) return {};
      const original = orNull(api.get(`jobs/${job.replay_of}`, { results: "false" }).then(described));
      return { compared: await Promise.all([original, described(job)]) };
    },
    view({ job, compared }) {
      if (!compared) return null;
      const note = h("p.muted.footnote", {}, "A replay runs no tool: its calls get the original's outcomes.");
      if (!compared[0]) return [h("p.padded", {}, "The original is no longer stored."), note];
      const titles = [h("a", { href: address(`jobs/${job.replay_of}`) }, "The original"), "This replay"];
      const head = [h("td", {}), titles.map((title) => h("th", { scope: "col" }, title))];
      const rows = Object.entries(ASPECTS).map((aspect) => row(aspect, compared));
      return [h("table.table.compared", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)), note];
    },
  };
}

/** @param {PageContext} context */
export function replaysPane({ api, refresh }) {
  const size = kept("replays", { limit: AT_ONCE });
  const showMore = () => {
    size.limit = Math.min(MOST, size.limit * 4);
    refresh();
  };
  /** By the id of each replay that has ended. */
  const models = new Map();

  const row = (replay) =>
    h(
      "li",
      { key: replay.id, "--depth": 0 },
      h(
        "a",
        { href: address(`jobs/${replay.id}`) },
        h("strong", {}, when(replay.created_at, api.now())),
        " ",
        h("bdi.line", {}, replay.output ?? replay.error?.message),
      ),
      jobStatus(replay),
      h("span.muted", {}, [models.get(replay.id), used(replay.usage)].filter(Boolean).join(" · ")),
    );

  return {
    title: "Replays",
    wide: true,
    /** @param {Job} job */
    async load(job) {
      if (!isFinal(job) || isDirect(job)) return { replays: { data: [], next: null } };
      const replays = await api.get("jobs", { replay_of: job.id, limit: size.limit, results: "false" });
      for (const replay of replays.data.filter((each) => isFinal(each) && !models.has(each.id)))
        models.set(replay.id, await readModels(api, replay));
      return { replays };
    },
    view({ replays }) {
      const rows = replays.data.length > 0 && h("ol.tree", {}, replays.data.map(row));
      const more = replays.next && size.limit < MOST && h("button.link", { onclick: showMore }, "Show more");
      const note = "Newest first. Open one to see it beside this job. ";
      return rows && [rows, h("p.muted.footnote", {}, note, more)];
    },
  };
}
