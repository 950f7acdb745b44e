// What the tenant's jobs cost, day by day, and who or what spent it.

import { h } from "./dom.js";
import { Live } from "./live.js";
import { address, choice, empty, facts, field, heading, loaded, notice, sentence, table } from "./parts.js";
import { kept } from "./place.js";
import { count, dollars, number, used } from "./words.js";

const DAY_MS = 86_400_000;
const MOST_ROWS = 100;
const PERIODS = { 7: "7 days", 30: "30 days", 90: "90 days", 365: "A year" };
const GROUPS = { agent: "Agent", model: "Model", user: "User", day: "Day" };

const sum = (rows, name) => rows.reduce((total, row) => total + (row[name] ?? 0), 0);
const dearestFirst = (a, b) => (b.cost ?? 0) - (a.cost ?? 0) || b.total_tokens - a.total_tokens;

/** @param {PageContext} context */
export function spendingPage({ api, signal, query }) {
  const search = kept("search", { text: "" });
  const among = (options, name, usual) => (Object.hasOwn(options, query.get(name)) ? query.get(name) : usual);
  const chosen = () => ({ days: among(PERIODS, "days", "30"), by: among(GROUPS, "by", "agent") });
  const live = new Live(signal, load, () => 30_000);

  async function load() {
    const [{ days, by }, now] = [chosen(), api.now()];
    const dates = Array.from({ length: Number(days) }, (_, age) =>
      new Date(now - age * DAY_MS).toISOString().slice(0, 10),
    ).reverse();
    const read = (group_by) => api.all("usage", { group_by, since: dates[0] });
    const [daily, groups] = await Promise.all([read("day"), read(by)]);
    return { dates, daily, by, groups: by === "day" ? groups.reverse() : groups.sort(dearestFirst) };
  }

  function view({ dates, daily, by, groups }) {
    const wanted = search.text.trim().toLowerCase();
    const found = groups.filter(({ key }) => (key ?? "").toLowerCase().includes(wanted));
    const body = h(
      "tbody",
      {},
      found.slice(0, MOST_ROWS).map((group) => row(group, by, dates[0])),
    );
    if (!groups.length) return empty("spending", "No model has answered in this time");
    const [priced, unpriced] = [daily.some((day) => day.cost !== null), sum(daily, "unpriced_tokens")];
    const advice = "Give their model a `price` in `TOOLQ_MODELS_FILE`.";
    return [
      facts([
        ["Cost", priced && dollars(sum(daily, "cost"))],
        ["Input tokens", number(sum(daily, "input_tokens"))],
        ["Of them cached", number(sum(daily, "cached_tokens"))],
        ["Output tokens", number(sum(daily, "output_tokens"))],
      ]),
      unpriced > 0 &&
        notice("warn", sentence(`The cost leaves out ${count(unpriced, "token")} with no price. ${advice}`)),
      plot(dates, daily, sum(daily, "cost") > 0),
      table([GROUPS[by], "Jobs", "Tokens", "Cost"], body),
      !found.length && h("p.muted", {}, "None has that in its name."),
      found.length > MOST_ROWS &&
        h("p.muted", {}, `The first ${MOST_ROWS} of ${number(found.length)}. Search by name for any other.`),
    ];
  }

  const picker = (label, name, options) =>
    choice(label, chosen()[name], Object.entries(options), (picked) => {
      location.hash = address("spending", { ...chosen(), [name]: picked });
    });

  return {
    update(newQuery) {
      query = newQuery;
      live.restart();
    },
    view: () => [
      heading(
        "Spending",
        "In US dollars, with days in UTC.",
        field(
          "Search",
          h("input", {
            type: "search",
            value: search.text,
            oninput: ({ target }) => (search.text = target.value),
          }),
        ),
        picker("Period", "days", PERIODS),
        picker("By", "by", GROUPS),
      ),
      loaded(live, view),
    ],
  };
}

/** @param {UsageTotal} total */
function row(total, by, firstDay) {
  const { key, jobs, total_tokens, cost, unpriced_tokens } = total;
  const name = key === null ? h("span.muted", {}, `No ${by}`) : h("bdi", {}, key);
  const findable = key && ["agent", "user"].includes(by);
  return h(
    "tr",
    { key: JSON.stringify(key) },
    h("td", {}, findable ? h("a", { href: address("jobs", { [by]: key, since: firstDay }) }, name) : name),
    h("td", {}, number(jobs)),
    h("td", {}, number(total_tokens)),
    h("td", {}, cost === null ? "No price" : [unpriced_tokens > 0 && "at least ", dollars(cost)]),
  );
}

/** One bar a day: its cost, or its tokens where nothing cost anything. */
function plot(dates, daily, inDollars) {
  const [title, name, words] = inDollars ? ["Cost", "cost", dollars] : ["Tokens", "total_tokens", number];
  const most = Math.max(1e-9, ...daily.map((day) => day[name]));
  const bar = (day) => {
    const height = Math.max(1, (100 * day[name]) / most);
    const box = { x: dates.indexOf(day.key) + 0.1, y: 100 - height, width: 0.8, height };
    return h("rect", { key: day.key, ...box }, h("title", {}, `${day.key}: ${used(day)}`));
  };
  return h(
    "figure.plot.card.padded.daily",
    {},
    h("figcaption", {}, h("strong", {}, `${title} by day`), h("span.muted", {}, `Highest: ${words(most)}`)),
    h(
      "svg",
      { viewBox: `0 0 ${dates.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
      daily.filter((day) => day[name]).map(bar),
    ),
    h("p.muted", {}, h("span", {}, dates[0]), h("span", {}, dates.at(-1))),
  );
}
