// A replay beside the job that it runs again, and a job's list of its replays.

import { h } from "./dom.js";
import { LiveList, orDeleted } from "./list.js";
import { argumentsOf, isDirect, jobStatus } from "./outcomes.js";
import { address, agentOf, when } from "./parts.js";
import { kept } from "./place.js";
import { failure, prose, value } from "./value.js";
import { isFinal, used } from "./words.js";

const AT_ONCE = 5;
const MOST = 1000;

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
  Status: jobStatus,
  Agent: agentOf,
  Model: (job) => job.model,
  Instructions: (job) => job.instructions && prose(job.instructions),
  Calls: (job) => job.tool_calls.length > 0 && h("ol.stack", {}, job.tool_calls.map(callView)),
  Answer: (job) => (job.error ? failure(job.error) : job.output && prose(job.output)),
  Used: (job) => used(job.usage),
};

export function replayPane({ api }) {
  const instructionsOf = async (id) => (await api.get(`jobs/${id}/settings`)).instructions;
  const read = async (id) => ({
    ...(await api.get(`jobs/${id}`, { results: "false" })),
    instructions: await instructionsOf(id),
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
    async load(job) {
      if (!job.replay_of) return {};
      const [original, instructions] = await Promise.all([
        orDeleted({}, read(job.replay_of)),
        instructionsOf(job.id),
      ]);
      return { compared: [original, { ...job, instructions }] };
    },
    view({ job, compared }) {
      if (!compared) return null;
      const note = h("p.muted.footnote", {}, "A replay runs no tool: its calls get the original's outcomes.");
      if (compared[0].deleted) return [h("p.padded", {}, "The original is no longer stored."), note];
      const titles = [h("a", { href: address(`jobs/${job.replay_of}`) }, "The original"), "This replay"];
      const head = [h("td", {}), titles.map((title) => h("th", { scope: "col" }, title))];
      const rows = Object.entries(ASPECTS).map((aspect) => row(aspect, compared));
      return [h("table.table.compared", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)), note];
    },
  };
}

export function replaysPane({ api, refresh }) {
  const list = new LiveList({ newestFirst: true });
  const size = kept("replays", { limit: AT_ONCE });
  const showMore = () => ((size.limit = Math.min(MOST, size.limit * 4)), refresh());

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
      h("span.muted", {}, `${replay.model} · ${used(replay.usage)}`),
    );

  return {
    title: "Replays",
    wide: true,
    async load(job) {
      if (!isFinal(job) || isDirect(job)) return { replays: { data: [], next: null } };
      return { replays: await api.get("jobs", { replay_of: job.id, limit: size.limit, results: "false" }) };
    },
    view({ replays }) {
      const rows = list.view("ol.tree", { rows: replays.data, others: [] }, row);
      const more = replays.next && size.limit < MOST && h("button.link", { onclick: showMore }, "Show more");
      const note = "Newest first. Open one to see it beside this job. ";
      return rows && [rows, h("p.muted.footnote", {}, note, list.catchUpButton() || more)];
    },
  };
}
