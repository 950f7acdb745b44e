// Numbers, times, statuses and text as people read them.

export const STATUSES = {
  queued: "Queued",
  in_progress: "In progress",
  requires_action: "Requires action",
  awaiting_approval: "Awaiting approval",
  awaiting_result: "Awaiting result",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Cancelled",
  // The console's own, where the API's status would mislead.
  flawed: "Completed",
  unknown: "Outcome unknown",
  rejected: "Rejected",
  expired: "Expired",
  not_run: "Not run",
  paused: "Paused",
};

// Characters that would hide or reorder text. Emoji and several scripts need the two joiners, which are
// therefore let through after a character that is not ASCII.
const INVISIBLE =
  /[\0-\b\v\f\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]|(?<![^\0-\x7f\u200c\u200d])[\u200c\u200d]/gu;

export function visible(text) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(INVISIBLE, (found) => found.split("").map(escaped).join(""));
}

export const isFinal = ({ status }) => ["completed", "failed", "cancelled"].includes(status);

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const size = (bytes) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1000)} kB` : `${number(Math.round(bytes / 1e5) / 10)} MB`;

/** To the cent, but a small amount keeps three digits. */
export function dollars(cost) {
  const digits = cost > 0 && cost < 1 ? { maximumSignificantDigits: 3, minimumSignificantDigits: 2 } : {};
  return cost.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** The cost is left out where it is unknown. */
export const used = ({ total_tokens, cost }) =>
  count(total_tokens, "token") + (total_tokens && cost !== null ? ` · ${dollars(cost)}` : "");

export const exactly = (moment) =>
  new Date(moment).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });

export const between = (start, end) => duration(+new Date(end) - +new Date(start));

export function duration(milliseconds) {
  if (milliseconds < 999.5) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (milliseconds < 59_950) return `${+(milliseconds / 1000).toFixed(milliseconds < 10_000 ? 2 : 1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  const pair = (total, size, large, small) =>
    `${Math.floor(total / size)} ${large}${total % size ? ` ${total % size} ${small}` : ""}`;
  if (seconds < 3600) return pair(seconds, 60, "min", "s");
  if (seconds < 86_400) return pair(Math.round(seconds / 60), 60, "h", "min");
  return pair(Math.round(seconds / 3600), 24, "d", "h");
}

/** "5 min ago", "in 7 d" or "just now". */
export function relative(moment, now) {
  const seconds = (+new Date(moment) - now) / 1000;
  /** @type {[number, string][]} */
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ];
  const [size, unit] = units.find(([size]) => Math.abs(seconds) >= size) ?? [];
  if (!size) return seconds > 0 ? "in a moment" : "just now";
  const amount = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return seconds > 0 ? `in ${amount}` : `${amount} ago`;
}
