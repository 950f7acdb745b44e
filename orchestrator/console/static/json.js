// JSON.parse rounds a 19-digit id and reorders keys such as "2" and "1". So the values that belong to
// users, models and tools are never parsed: they are shown, edited and sent back as JSON text.

import { visible } from "./words.js";

const THEIR_FIELDS = new Set([
  "arguments",
  "original_arguments",
  "ran_with",
  "result",
  "late_result",
  "parsed",
  "metadata",
  "parameters",
  "settings",
  "job",
]);
const PUNCTUATION = "{}[],:";
const SPACE = " \t\r\n";

export class JsonText {
  constructor(text) {
    this.text = text;
  }

  /** Throws a SyntaxError unless the text is exactly one JSON value. */
  static checked(text) {
    JSON.parse(text);
    return new JsonText(text);
  }
}

/** Like JSON.parse, but each object, list or number in one of `THEIR_FIELDS` is a JsonText. */
export function parse(text) {
  const pieces = [];
  const values = [];
  let copied = 0;
  for (let at = text.indexOf('"'); at >= 0; at = text.indexOf('"', at)) {
    const start = at;
    at = tokenEnd(text, start);
    const colon = skipSpace(text, at);
    if (text[colon] !== ":" || !THEIR_FIELDS.has(text.slice(start + 1, at - 1))) continue;
    const value = skipSpace(text, colon + 1);
    if ('"tfn'.includes(text[value])) continue;
    at = valueEnd(text, value);
    pieces.push(text.slice(copied, value), values.length);
    values.push(new JsonText(text.slice(value, at)));
    copied = at;
  }
  const restore = (name, value) =>
    THEIR_FIELDS.has(name) && typeof value === "number" ? values[value] : value;
  return JSON.parse(pieces.join("") + text.slice(copied), restore);
}

/** A request's body, whose fields may be JsonText. */
export function stringify(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return `{${given.map(([name, value]) => `${JSON.stringify(name)}:${sourceOf(value)}`).join(",")}}`;
}

export function sourceOf(value) {
  return value instanceof JsonText ? value.text : JSON.stringify(value);
}

/**
 * Indented, or on one line. A line break in a string is shown as one, unless the text must stay valid JSON.
 * It stops soon after `limit` characters, so a huge value costs little.
 */
export function format(value, { limit = Infinity, oneLine = false, asJson = false } = {}) {
  const text = sourceOf(value);
  let out = "";
  let depth = 0;
  let previous = "";
  const newLine = () => (oneLine ? "" : `\n${"  ".repeat(depth)}`);
  const lineBreak = () => (asJson ? null : `${newLine()}${oneLine ? " " : "  "}`);
  for (let at = skipSpace(text, 0); at < text.length && out.length <= limit; at = skipSpace(text, at)) {
    const token = text.slice(at, (at = tokenEnd(text, at)));
    const opened = previous === "{" || previous === "[";
    if (token === "}" || token === "]") {
      depth -= 1;
      out += (opened ? "" : newLine()) + token;
    } else {
      if (opened) out += newLine();
      if (token === ",") out += `,${newLine() || " "}`;
      else if (token === ":") out += ": ";
      else out += token[0] === '"' ? readable(token, limit, lineBreak()) : token;
      if (token === "{" || token === "[") depth += 1;
    }
    previous = token;
  }
  return out;
}

function readable(string, limit, lineBreak) {
  const shown = visible(JSON.stringify(JSON.parse(string).slice(0, limit + 1)));
  return shown.replace(/\\r\\n|\\./g, (pair) => (pair.endsWith("n") ? (lineBreak ?? pair) : pair));
}

function skipSpace(text, at) {
  while (at < text.length && SPACE.includes(text[at])) at += 1;
  return at;
}

function tokenEnd(text, at) {
  if (PUNCTUATION.includes(text[at])) return at + 1;
  if (text[at] === '"') {
    for (at += 1; at < text.length && text[at] !== '"'; ) at += text[at] === "\\" ? 2 : 1;
    return at + 1;
  }
  while (at < text.length && !PUNCTUATION.includes(text[at]) && !SPACE.includes(text[at])) at += 1;
  return at;
}

function valueEnd(text, at) {
  if (text[at] !== "{" && text[at] !== "[") return tokenEnd(text, at);
  let depth = 0;
  do {
    const character = text[at];
    if (character === "{" || character === "[") depth += 1;
    else if (character === "}" || character === "]") depth -= 1;
    at = character === '"' ? tokenEnd(text, at) : at + 1;
  } while (depth > 0 && at < text.length);
  return at;
}
