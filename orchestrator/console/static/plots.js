// A tool's last hour as three small plots, with one bar a minute.

import { h } from "./dom.js";
import { count, duration, number } from "./words.js";

export const MINUTES = 60;
const HEIGHT = 32;

/** `minutes` has only those in which there were attempts or errors. */
export function plots(minutes, now) {
  const sum = (of) => minutes.reduce((total, minute) => total + of(minute), 0);
  const attempts = sum((minute) => minute.attempts);
  const errors = sum((minute) => minute.errors);
  const mean = (1000 * sum((minute) => minute.mean_seconds * minute.attempts)) / attempts;
  const latency = (minute) =>
    `mean ${duration(1000 * minute.mean_seconds)}, slowest ${duration(1000 * minute.max_seconds)}`;

  function plot(title, figure, height, describe) {
    const most = Math.max(...minutes.map(height));
    const bars = minutes.filter(height).map((minute) => {
      const age = Math.min(MINUTES - 1, Math.max(0, Math.floor((now - Date.parse(minute.at)) / 60_000)));
      const size = Math.max(2, (HEIGHT * height(minute)) / most);
      const time = new Date(minute.at).toLocaleTimeString([], { timeStyle: "short" });
      return h(
        "rect",
        { key: minute.at, x: MINUTES - 1 - age, y: HEIGHT - size, width: 0.75, height: size },
        h("title", {}, `${time}: ${describe(minute)}`),
      );
    });
    return h(
      "figure.plot",
      { class: title.toLowerCase() },
      h("figcaption", {}, h("span.muted", {}, title), h("strong", {}, figure)),
      h(
        "svg",
        { viewBox: `0 0 ${MINUTES} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        bars,
      ),
    );
  }

  return h(
    "div.plots",
    {},
    plot(
      "Attempts",
      number(attempts),
      (minute) => minute.attempts,
      (minute) => count(minute.attempts, "attempt"),
    ),
    plot(
      "Errors",
      number(errors),
      (minute) => minute.errors,
      (minute) => count(minute.errors, "error"),
    ),
    plot("Latency", attempts ? duration(mean) : "–", (minute) => minute.mean_seconds, latency),
  );
}
