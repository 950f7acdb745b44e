// The models, and how their providers last answered.

import { h } from "./dom.js";
import { Live } from "./live.js";
import { heading, loaded, status, table, when } from "./parts.js";

const HEALTH = {
  ok: ["completed", "Answering"],
  failing: ["failed", "Failing"],
  unknown: ["queued", "Not asked yet"],
};

/** @param {PageContext} context */
export function modelsPage({ api, signal }) {
  // The route lists the agents too, which have no provider.
  const load = async () => (await api.get("models")).data.filter((model) => model.health);
  const models = new Live(signal, load, () => 5000);
  const time = (moment) => (moment ? when(moment, api.now()) : "–");

  const row = ({ id, provider, fallback, health, answered_at, failed_at }) =>
    h(
      "tr",
      { key: id },
      h(
        "td",
        {},
        h("code", {}, id),
        h(
          "p.muted",
          {},
          `Provider: ${provider}`,
          fallback.length > 0 && `. Falls back to ${fallback.join(", ")}`,
        ),
      ),
      h("td", {}, status(HEALTH[health][0], HEALTH[health][1])),
      h("td", {}, time(answered_at)),
      h("td", {}, time(failed_at)),
    );

  return {
    view: () => [
      heading("Models", "A model is failing if the last request to it failed, or the last to its provider."),
      loaded(models, (rows) =>
        table(["Model", "Health", "Last answer", "Last failure"], h("tbody", {}, rows.map(row))),
      ),
    ],
  };
}
