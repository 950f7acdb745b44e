// The registered tools: what each takes, how it is run, who serves it, and how it has been doing.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { Live } from "./live.js";
import {
  address,
  empty,
  facts,
  field,
  fold,
  heading,
  lacks,
  liveWorkers,
  loaded,
  notice,
  sentence,
  status,
} from "./parts.js";
import { pauseSwitch } from "./pauses.js";
import { kept } from "./place.js";
import { MINUTES, plots } from "./plots.js";
import { prose, value } from "./value.js";
import { duration, number } from "./words.js";

/** @param {PageContext} context */
export function toolsPage({ api, signal, query, tools, changed }) {
  const named = query.get("name");
  const search = kept("search", { text: named ?? "" });
  tools.refresh();
  const stats = new Live(
    signal,
    () => api.get("tools/stats", { minutes: MINUTES }),
    () => 15_000,
  );

  /** @param {Tool} tool */
  function card(tool) {
    const minutes = stats.data?.data.find((each) => each.name === tool.name)?.minutes ?? [];
    return h(
      "article.card.tool",
      { key: tool.name, "aria-label": tool.name, "aria-busy": !stats.data && !stats.error && "true" },
      h(
        "div.overview",
        {},
        h(
          "div.stack",
          {},
          h(
            "header",
            {},
            h("h2", {}, h("code", {}, tool.name)),
            tool.paused && status("paused"),
            liveWorkers(tool.workers),
            h("span.muted", {}, `${number(tool.backlog)} queued`),
          ),
          h("p.line.muted", {}, tool.description.slice(0, 300)),
          h(
            "div.chips",
            {},
            highlights(tool.policy).map((text) => h("span.chip", {}, text)),
          ),
          api.can("admin") && pauseSwitch(api, tool, changed),
        ),
        stats.data && plots(minutes, api.now()),
      ),
      fold({ key: tool.name, class: "extra", open: tool.name === named }, "Schema and policy", () => [
        prose(tool.description),
        facts(
          Object.entries(tool.policy).map(([name, setting]) => [
            name,
            h("code", {}, JSON.stringify(setting)),
          ]),
        ),
        value(tool.parameters),
        h("a", { href: address("jobs", { tool: tool.name }) }, "Jobs that called it"),
      ]),
    );
  }

  function list(all) {
    if (!all.length) {
      return empty(
        "tools",
        "No tools yet",
        "A worker registers its tools when it starts:",
        h("code", {}, "toolq worker my_tools.py"),
      );
    }
    const found = all.filter((tool) => tool.name.toLowerCase().includes(search.text.trim().toLowerCase()));
    return found.length ? found.map(card) : empty("tools", "No tool has that in its name");
  }

  const flower = api.me.flower_url;
  return {
    view: () => [
      heading(
        "Tools",
        "The plots show the last hour, with one bar a minute.",
        field(
          "Filter by name",
          h("input", {
            type: "search",
            value: search.text,
            oninput: ({ target }) => (search.text = target.value),
          }),
        ),
        flower &&
          h(
            "a.button",
            { href: flower, target: "_blank", rel: "noreferrer" },
            "Open Flower",
            icon("external"),
          ),
      ),
      stats.error && !tools.error && notice("warn", `The plots cannot be updated. ${stats.error.message}`),
      loaded(tools, list),
      !api.can("admin") && lacks("admin", "pause a tool"),
      !flower &&
        h(
          "p.muted",
          {},
          sentence("For queues and workers, run `toolq flower`. Set `TOOLQ_FLOWER_URL` to link to it here."),
        ),
    ],
  };
}

function capOf({ limit, of, per = [], within }) {
  const whose = per.length ? ` per ${per.join(" and ").replace("ctx.", "")}` : "";
  return `Cap of ${number(Number(limit))} ${of ? `in ${of}` : "calls"}${whose} in ${duration(1000 * within)}`;
}

function highlights(policy) {
  return [
    policy.read_only && "Read-only",
    policy.check && "Has a check",
    policy.approval && "Needs approval",
    policy.at_most_once ? "At most once" : policy.idempotent ? "Safe to repeat" : "Not retried",
    policy.once_per && `Once per ${policy.once_per.join(", ") || "effect"}`,
    policy.verify && "Verifies",
    ...(policy.caps ?? []).map(capOf),
    policy.rate_limit && `Rate limit ${policy.rate_limit}`,
    policy.max_concurrency && `${policy.max_concurrency} at a time`,
    policy.cache_ttl && `Cached for ${duration(1000 * policy.cache_ttl)}`,
    policy.timeout && `Timeout ${duration(1000 * policy.timeout)}`,
  ].filter(Boolean);
}
