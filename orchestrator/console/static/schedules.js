// What will run later: schedules, and the calls and jobs that wait for their time.

import { callList } from "./calls.js";
import { h } from "./dom.js";
import { totalOf } from "./inbox.js";
import { Live } from "./live.js";
import { isDirect } from "./outcomes.js";
import { address, due, empty, facts, fold, group, heading, loaded, status, when } from "./parts.js";
import { failure, value } from "./value.js";
import { duration, exactly } from "./words.js";

const soonestFirst = (a, b) => Date.parse(a.waiting?.until) - Date.parse(b.waiting?.until);

/** @param {PageContext} context */
export function schedulesPage({ api, signal }) {
  const live = new Live(signal, load, () => 5000);

  async function load() {
    const [schedules, calls, queued] = await Promise.all([
      api.all("schedules"),
      api.get("tool-calls", { scheduled: true, order: "asc", limit: 1000 }),
      api.get("jobs", { status: "queued", order: "asc", limit: 1000, results: "false" }),
    ]);
    const jobs = queued.data.filter((job) => job.waiting?.reason === "scheduled");
    return { schedules, calls, jobs: { data: jobs.sort(soonestFirst), next: queued.next } };
  }

  function view({ schedules, calls, jobs }) {
    const now = api.now();
    const all = [
      schedules.length > 0 &&
        group(
          "Schedules",
          schedules.length,
          schedules.map((each) => card(each, now)),
        ),
      calls.data.length > 0 &&
        group("Due calls", totalOf(calls), callList(calls.data.sort(soonestFirst), now)),
      jobs.data.length > 0 &&
        group(
          "Due jobs",
          totalOf(jobs),
          h(
            "ol.card.calls",
            {},
            jobs.data.map((job) => jobRow(job, now)),
          ),
        ),
    ];
    if (all.some(Boolean)) return all;
    return empty("queued", "Nothing is scheduled", [
      "Schedules appear here, and so do jobs and calls with a ",
      h("code", {}, "run_at"),
      ".",
    ]);
  }

  return {
    view: () => h("div.narrow.stack", {}, heading("Scheduled", "What will run later."), loaded(live, view)),
  };
}

/** @param {Schedule} schedule */
function card(schedule, now) {
  const { name, cron, every, timezone, paused, next_runs, last_firing: last } = schedule;
  const lastTime = last && when(last.at, now);
  return h(
    "article.card.padded.stack.tool",
    { key: name, "aria-label": name },
    h("header", {}, h("h3", {}, h("code", {}, name)), paused && status("paused")),
    facts([
      ["Fires", cron ? [h("code", {}, cron), ` in ${timezone}`] : `Every ${duration(1000 * every)}`],
      ["Next", !paused && next_runs[0] && [due(next_runs[0], now), `, on ${exactly(next_runs[0])}`]],
      ["Last", last?.job_id ? h("a", { href: address(`jobs/${last.job_id}`) }, lastTime) : lastTime],
    ]),
    last?.error && [h("p", {}, "Its last firing made no job."), failure(last.error)],
    fold({ key: name, class: "between" }, "The job that it starts", () => value(schedule.job)),
    h("p.receipt", {}, h("a", { href: address("jobs", { schedule: name }) }, "Its jobs")),
  );
}

/** @param {Job} job */
function jobRow(job, now) {
  return h(
    "li",
    { key: job.id },
    h(
      "a",
      { href: address(`jobs/${job.id}`) },
      h("bdi.line", {}, job.preview || (isDirect(job) ? "A direct call" : job.id)),
      h("span.muted", {}, "Due ", due(job.waiting.until, now)),
    ),
  );
}
