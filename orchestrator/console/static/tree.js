// The jobs of the sub-agents above and below one job.

import { orNull } from "./api.js";
import { h } from "./dom.js";
import { jobIsOver, jobStatus } from "./outcomes.js";
import { address } from "./parts.js";
import { between, used } from "./words.js";

/** @param {Job} job */
const inTree = (job) => job.root_job_id || job.tool_calls.some((call) => call.child_job_id);

/**
 * The calls of a job's sub-agents, or `only` of one call's, without their results.
 * @param {Api} api
 * @param {Job} job
 * @param {ToolCall} [only]
 */
export async function callsBelow(api, job, only) {
  if (!inTree(job)) return [];
  const all = await api.all("tool-calls", {
    tree: job.root_job_id ?? job.id,
    order: "asc",
    results: "false",
  });
  const byJob = Map.groupBy(all, (call) => call.job_id);
  /** @param {ToolCall} call */
  const below = (call) => (byJob.get(call.child_job_id) ?? []).flatMap((each) => [each, ...below(each)]);
  return (only ? [only] : job.tool_calls).flatMap(below);
}

/** @param {PageContext} context */
export function treePane({ api }) {
  const known = new Map();

  async function read(id) {
    const before = known.get(id);
    if (before && before.status !== "failed" && jobIsOver(before)) return before;
    known.set(id, await orNull(api.get(`jobs/${id}`, { results: "false" })));
    return known.get(id);
  }

  /** That job and those below it, each after the one that called it. */
  async function branch(id, depth, viewed, below) {
    const job = id === viewed.id ? viewed : await read(id);
    if (!job) return [];
    const children = job.tool_calls.map((call) => call.child_job_id).filter(Boolean);
    const branches = children.map((child) => branch(child, depth + 1, viewed, below || job === viewed));
    return [{ ...job, depth, below }, ...(await Promise.all(branches)).flat()];
  }

  /** @param {Job & {depth: number}} job */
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
    /** @param {Job} job */
    async load(job) {
      const tree = inTree(job) ? await branch(job.root_job_id ?? job.id, 0, job, false) : [];
      return { tree, callsBelow: tree.filter((each) => each.below).flatMap((each) => each.tool_calls) };
    },
    view({ job, tree }) {
      const note = h("p.muted.footnote", {}, "A job's tokens and cost include those of the jobs below it.");
      return (
        tree.length > 0 && [
          h(
            "ol.tree",
            {},
            tree.map((each) => row(each, job)),
          ),
          note,
        ]
      );
    },
  };
}
