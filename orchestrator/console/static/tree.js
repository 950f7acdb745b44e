// The jobs of the sub-agents above and below one job.

import { h } from "./dom.js";
import { LiveList, orDeleted } from "./list.js";
import { jobIsOver, jobStatus } from "./outcomes.js";
import { address } from "./parts.js";
import { between, used } from "./words.js";

const inTree = (job) => job.root_job_id || job.tool_calls.some((call) => call.child_job_id);

/** The calls of a top-level job's sub-agents, without their results. */
export async function callsBelow(api, job) {
  if (!inTree(job)) return [];
  const calls = await api.all("tool-calls", { tree: job.id, order: "asc", results: "false" });
  return calls.filter((call) => call.job_id !== job.id);
}

export function treePane({ api }) {
  const list = new LiveList({ newestFirst: true }); // a job may come in above another
  const known = new Map();

  async function read(id) {
    const before = known.get(id) ?? { id, tool_calls: [] };
    if (before.deleted || (before.status !== "failed" && jobIsOver(before))) return before;
    known.set(id, await orDeleted(before, api.get(`jobs/${id}`, { results: "false" })));
    return known.get(id);
  }

  /** That job and those below it, each after the one that called it. */
  async function branch(id, depth, viewed, below) {
    const job = id === viewed.id ? viewed : await read(id);
    const children = job.tool_calls.map((call) => call.child_job_id).filter(Boolean);
    const branches = children.map((child) => branch(child, depth + 1, viewed, below || job === viewed));
    return job.deleted ? [] : [{ ...job, depth, below }, ...(await Promise.all(branches)).flat()];
  }

  const row = (job, viewed) =>
    h(
      "li",
      { key: job.id, "--depth": job.depth, class: job.id === viewed.id && "own" },
      h(
        "a",
        { href: address(`jobs/${job.id}`), "aria-current": job.id === viewed.id && "page" },
        h("strong", {}, job.agent ?? "No agent"),
        " ",
        h("bdi.line", {}, job.preview),
      ),
      jobStatus(job),
      h("span.muted", {}, `${between(job.created_at, job.finished_at ?? api.now())} · ${used(job.usage)}`),
    );

  return {
    title: "Sub-agents",
    wide: true,
    async load(job) {
      const tree = inTree(job) ? await branch(job.root_job_id ?? job.id, 0, job, false) : [];
      return { tree, callsBelow: tree.filter((each) => each.below).flatMap((each) => each.tool_calls) };
    },
    view({ job, tree }) {
      const rows = list.view("ol.tree", { rows: tree, others: [] }, (each) => row(each, job));
      const note = "A job's tokens and cost include those of the jobs below it. ";
      return rows && [rows, h("p.muted.footnote", {}, note, list.catchUpButton())];
    },
  };
}
