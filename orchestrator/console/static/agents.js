// The published agents, and the versions that one agent's jobs ran with.

import { h } from "./dom.js";
import { Live } from "./live.js";
import { address, empty, heading, liveWorkers, loaded, table, when } from "./parts.js";
import { prose, value } from "./value.js";
import { number } from "./words.js";

const LATEST_JOBS = 100;

/** @param {PageContext} context */
export function agentsPage({ api, signal }) {
  const agents = new Live(
    signal,
    () => api.all("agents"),
    () => 3000,
  );
  const none = () =>
    empty(
      "agents",
      "No agents yet",
      "A worker publishes the agents in its files when it starts:",
      h("code", {}, "toolq worker my_agents.py"),
    );
  const cards = (rows) => (rows.length ? rows.map((agent) => card(api, agent)) : none());
  return {
    view: () => [heading("Agents", "Each in the version that a job would get."), loaded(agents, cards)],
  };
}

/** @param {PageContext} context */
export function agentPage({ api, signal, id }) {
  const live = new Live(signal, load, () => 10_000);

  async function load() {
    const [agents, jobs] = await Promise.all([
      api.all("agents"),
      api.get("jobs", { agent: id, limit: LATEST_JOBS, results: "false" }),
    ]);
    const agent = agents.find((each) => each.name === id);
    const byVersion = Map.groupBy(
      jobs.data.filter((job) => !job.replay_of),
      (job) => job.agent_version,
    );
    const versions = [...new Set([agent?.version, ...byVersion.keys()])].filter(Boolean);
    return { agent, rows: versions.map((version) => ({ id: version, jobs: byVersion.get(version) ?? [] })) };
  }

  const row = ({ id, jobs }, agent) =>
    h(
      "tr",
      { key: id },
      h("td", {}, h("code", {}, id), id === agent?.version && [" ", h("span.chip", {}, "Current")]),
      h("td", {}, number(jobs.length)),
      h("td", {}, number(jobs.filter((job) => job.status === "failed").length)),
      h(
        "td",
        {},
        jobs[0] && h("a", { href: address(`jobs/${jobs[0].id}`) }, when(jobs[0].created_at, api.now())),
      ),
    );

  function view({ agent, rows }) {
    const body = h(
      "tbody",
      {},
      rows.map((version) => row(version, agent)),
    );
    if (!rows.length)
      return empty("alert", "There is no such agent", h("a", { href: "#/agents" }, "See the agents"));
    return [
      agent ? card(api, agent) : h("p.muted", {}, "It is no longer published."),
      h(
        "section.group",
        { "aria-label": "Versions" },
        h("h2", {}, `Versions in its last ${LATEST_JOBS} jobs, without replays`),
        table(["Version", "Jobs", "Failed", "Latest job"], body),
      ),
      agent && h("section.group", {}, h("h2", {}, "Settings"), value(agent.settings)),
    ];
  }

  return { view: () => [heading(id, h("a", { href: "#/agents" }, "All agents")), loaded(live, view)] };
}

/**
 * @param {PublishedAgent} agent
 * @param {Api} api
 */
function card(api, agent) {
  const { name, version, description, workers, settings } = agent;
  const { model, tools = [] } = JSON.parse(settings.text);
  return h(
    "article.card.padded.stack.tool",
    { key: name, "aria-label": name },
    h(
      "header",
      {},
      h("h2", {}, h("a", { href: address(`agents/${name}`) }, h("code", {}, name))),
      liveWorkers(workers),
      h("span.muted", {}, `Version ${version} · ${model ?? api.me.model}`),
    ),
    description && prose(description),
    h(
      "div.chips",
      {},
      tools.map((tool) => h("code.chip", {}, tool.function?.name ?? tool.name ?? tool)),
    ),
    h(
      "p.receipt",
      {},
      h("a", { href: address("jobs", { agent: name }) }, "Its jobs"),
      h("a", { href: address("try", { agent: name }) }, "Chat with it"),
    ),
  );
}
