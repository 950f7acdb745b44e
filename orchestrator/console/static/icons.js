import { h } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5Z";
const ALERT = `${RING}M8 5v3.4M8 11v.01`;
const BARRED = `${RING}M3.7 12.3l8.6-8.6`;
const CLOCK = `${RING}M8 4.75V8l2 1.5`;
const PERSON =
  "M8 2.25a2.6 2.6 0 1 0 0 5.2 2.6 2.6 0 0 0 0-5.2ZM2.75 13.75c.5-2.6 2.6-3.8 5.25-3.8s4.75 1.2 5.25 3.8";
const PATHS = {
  queued: CLOCK,
  in_progress: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  requires_action: PERSON,
  awaiting_approval: PERSON,
  awaiting_result: PERSON,
  completed: `${RING}M5.4 8.2l1.8 1.8 3.4-3.8`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  cancelled: BARRED,
  rejected: BARRED,
  not_run: BARRED,
  expired: CLOCK,
  unknown: `${RING}M6.3 6.5A1.7 1.7 0 1 1 8 8.2v.5M8 11v.01`,
  flawed: ALERT,
  alert: ALERT,
  jobs: "M2.25 3.75h6M5 8h8.75M9 12.25h4.75",
  inbox: "M2 9l1.9-6h8.2L14 9v4H2ZM2 9h3.4l.9 1.6h3.4l.9-1.6H14",
  tools: "M8 1.75l5.5 3.1v6.3L8 14.25l-5.5-3.1v-6.3ZM2.7 5 8 8l5.3-3M8 8v6",
  chat: "M2.25 3h11.5v8.25H7.5L4.75 13.75v-2.5h-2.5Z",
  agents: "M6 2.25h4v3.5H6ZM2 10.25h4v3.5H2ZM10 10.25h4v3.5h-4ZM8 5.75V8M4 10.25V8h8v2.25",
  spending: "M3 13.5v-4M6.33 13.5v-8M9.67 13.5v-6M13 13.5v-11",
  paused: `${RING}M6.5 5.75v4.5M9.5 5.75v4.5`,
  audit: "M3.25 1.75h9.5v12.5h-9.5ZM5.75 5h4.5M5.75 8h4.5M5.75 11h2.5",
  book: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  external: "M6.5 3H3v10h10V9.5M9.5 2.5h4v4M13.25 2.75 7.5 8.5",
  theme: `${RING}M8 1.75v12.5M8 5.5l2.9-2.9M8 9.5l5-5M8 13.25l6-6`,
  leave: "M6.5 2.75H3v10.5h3.5M10.5 5l3 3-3 3M13.25 8H6.5",
  chevron: "M6 4l4 4-4 4",
  model: "M8 2c.5 3.6 2.4 5.5 6 6-3.6.5-5.5 2.4-6 6-.5-3.6-2.4-5.5-6-6 3.6-.5 5.5-2.4 6-6Z",
};

export function icon(name) {
  const props = { viewBox: "0 0 16 16", "aria-hidden": "true", "data-icon": name };
  return h("svg.icon", props, h("path", { d: PATHS[name] ?? RING }));
}
