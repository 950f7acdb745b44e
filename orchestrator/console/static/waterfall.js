// A job's steps and calls on one time axis. Each row opens on its details.

import { callDetails, part, progressOf, stepDetails } from "./details.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { isDirect, isVerified, outcomeOf } from "./outcomes.js";
import { fold } from "./parts.js";
import { linkedTo } from "./place.js";
import { KINDS, rowsOf } from "./spans.js";
import { count, duration, STATUSES } from "./words.js";

// A shorter wait is named only in its row's details.
const NOTABLE_MS = 250;

const lengthOf = (spans) => spans.reduce((total, span) => total + span.end - span.start, 0);
const describe = (span) => `${KINDS[span.kind].label}: ${duration(span.end - span.start)}`;
const isPause = (span) => span.kind === "paused";

/** @param {Api} api */
export function waterfall(api, data, linkedCall) {
  const now = api.now();
  const rows = rowsOf(data, now);
  if (!rows.length) return h("p.muted.padded", {}, "The model has not been asked.");
  const spans = rows.flatMap((row) => row.spans);
  const [start, pauses] = [Date.parse(data.job.created_at), spans.filter(isPause)];
  // The axis skips the time that the job lay failed, which may be days.
  const place = (moment) =>
    pauses.reduce((at, pause) => at - Math.max(0, Math.min(moment, pause.end) - pause.start), moment - start);
  const length = spans.reduce((most, span) => Math.max(most, place(span.end)), 1);
  const percent = (milliseconds) => `${((100 * milliseconds) / length).toFixed(2)}%`;
  const bar = (span) =>
    h("span.span", {
      "data-kind": KINDS[span.kind].bar,
      title: describe(span),
      "--from": percent(place(span.start)),
      "--length": percent(place(span.end) - place(span.start)),
    });

  function rowView({ step, call, spans }) {
    const summary = [
      call ? callName(call) : stepName(step),
      h("span.track", { role: "img", "aria-label": spans.map(describe).join(", ") }, spans.map(bar)),
      h("span.took", {}, spans.length > 0 && duration(lengthOf(spans.filter((span) => !isPause(span))))),
      remarks(call, spans),
    ];
    const linked = call?.id === linkedCall;
    const props = call ? { key: call.id, class: "row call" } : { key: step.number, class: "row step" };
    return fold({ ...props, open: linked || isDirect(data.job), ...linkedTo(linked) }, summary, () => [
      call ? callDetails(api, call) : stepDetails(step, now),
      spans.length > 0 &&
        part(
          "Time",
          h(
            "ul",
            {},
            spans.map((span) => h("li", {}, describe(span))),
          ),
        ),
    ]);
  }

  const names = new Set(spans.map((span) => span.kind));
  const shownKinds = Object.keys(KINDS)
    .filter((name) => names.has(name))
    .map((name) => KINDS[name]);
  const legend = [...Map.groupBy(shownKinds, (kind) => kind.bar)];
  return h(
    "div.waterfall",
    {},
    h(
      "div.axis",
      { "aria-hidden": "true" },
      h(
        "div",
        {},
        ["0", duration(length / 2), duration(length)].map((label) => h("span", {}, label)),
      ),
    ),
    rows.map(rowView),
    h(
      "ul.legend",
      { "aria-label": "Legend" },
      legend.map(([name, kinds]) =>
        h("li", {}, h("span.span", { "data-kind": name }), name === "waiting" ? "Waiting" : kinds[0].label),
      ),
    ),
  );
}

const tries = (times) => times > 1 && h("span.muted", { title: count(times, "attempt") }, `×${times}`);

/** @param {Step} step */
function stepName(step) {
  const times = step.failed_tries.length + (step.started_at ? 1 : 0);
  return h("span.name", {}, icon("model"), h("span.line", {}, `Step ${step.number}`), tries(times));
}

/** @param {ToolCall} call */
function callName(call) {
  const outcome = outcomeOf(call);
  return h(
    "span.name",
    {},
    h("span.status", { "data-status": outcome, role: "img", "aria-label": STATUSES[outcome] }, icon(outcome)),
    h("code.line", { title: call.name }, call.name),
    tries(call.attempts.length),
  );
}

/**
 * In words, what a row's icon and bars do not make plain.
 * @param {ToolCall} call
 */
function remarks(call, spans) {
  const outcome = call && outcomeOf(call);
  const waits = [...Map.groupBy(spans, (span) => span.kind)]
    .filter(([kind, each]) => KINDS[kind].wait && (kind === "paused" || lengthOf(each) >= NOTABLE_MS))
    .map(([kind, each]) => `${duration(lengthOf(each)).replaceAll(" ", "\u00a0")} ${KINDS[kind].wait}`);
  const all = [
    call?.finished_at && !["completed", "failed"].includes(outcome) && STATUSES[outcome],
    call?.resolution && (isVerified(call) ? "Settled by its verify" : "Settled by a person"),
    call && call.late_result !== null && "Its worker reported later",
    call?.detached && "Detached",
    call?.cached && "From the cache",
    call?.duplicate_of && "A duplicate",
    waits.length > 0 && `Waited ${waits.join(", ")}`,
  ].filter(Boolean);
  const progress = call && progressOf(call);
  return (all.length > 0 || progress) && h("span.remarks", {}, all.join(" · "), progress);
}
