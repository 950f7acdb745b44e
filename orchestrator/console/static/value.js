// Shows a text or a JSON value of any size. Laying out megabytes would freeze the page, so it shows the
// start, says so, and offers the whole as a file.

import { h } from "./dom.js";
import { format, sourceOf } from "./json.js";
import { act } from "./live.js";
import { problem } from "./parts.js";
import { kept } from "./place.js";
import { number } from "./words.js";

const FIRST_CHARS = 4000;
const MOST_CHARS = 100_000;

/** Where `content` is itself only the start of something, `whole()` fetches all of that. */
export const value = (content, whole) =>
  clipped("pre.value", content === "" ? '""' : content, { tabindex: 0 }, whole);

export const prose = (text) => clipped("p.prose", text, { dir: "auto" });

export function glimpse(content) {
  const text = typeof content === "string" ? content : format(content, { limit: 160, oneLine: true });
  return text.length > 160 ? `${text.slice(0, 160)}…` : text;
}

export function failure({ code, message }) {
  return h("div.failure", { "data-code": code }, h("code", {}, code), prose(message));
}

function clipped(selector, content, props, whole) {
  const isText = typeof content === "string";
  const source = isText ? content : sourceOf(content);
  return h("div.clipped", {}, (state) => {
    const [lengthened, name] = [kept("lengthened"), `${source.length} ${source.slice(0, 40)}`];
    const expanded = lengthened[name];
    const limit = expanded ? MOST_CHARS : FIRST_CHARS;
    if (state.source !== source || state.limit !== limit) {
      Object.assign(state, { source, limit, text: isText ? source : format(content, { limit }) });
    }
    const cut = state.text.length > limit;
    const link = (label, onclick) => h("button.link", { type: "button", onclick }, label);
    return [
      h(selector, props, state.text.slice(0, limit), cut && "…"),
      (cut || expanded || whole) &&
        h(
          "p.cut",
          {},
          whole && h("span", {}, "The model was told only the start."),
          cut && h("span", {}, `Only the first ${number(limit)} characters are shown.`),
          (cut || expanded) &&
            link(expanded ? "Show less" : "Show more", () => (lengthened[name] = !expanded)),
          link("Download all", () => act(state, async () => downloadValue(whole ? await whole() : content))),
        ),
      problem(state.error),
    ];
  });
}

function downloadValue(content) {
  if (typeof content === "string") download(content, "value.txt");
  else download(sourceOf(content), "value.json");
}

export function download(content, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
