// Shows stored pictures and offers other files. Nothing is loaded from another host, which would learn who looks.

import { orNull } from "./api.js";
import { h, redraw } from "./dom.js";
import { sourceOf } from "./json.js";
import { act } from "./live.js";
import { problem } from "./parts.js";
import { download } from "./value.js";
import { size } from "./words.js";

const FILE_ID = /\bfile_[0-9a-f]{24}\b/g;
// A browser can run none of these, as it could an SVG.
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const INLINE = /^data:([^;,]*)[^,]*;base64,/;
const MOST_FILES = 20;
const MOST_PICTURE_BYTES = 10_000_000;

/**
 * The stored files that some arguments or a result name.
 * @param {Api} api
 */
export function filesIn(api, content) {
  const ids = [...new Set(sourceOf(content ?? null).match(FILE_ID))].slice(0, MOST_FILES);
  return (
    ids.length > 0 &&
    h(
      "div.files",
      {},
      ids.map((id) => stored(api, id)),
    )
  );
}

/** @param {Api} api */
export function filesOfMessage(api, { content }) {
  const parts = Array.isArray(content) ? content : [];
  const views = parts.map(({ file, image_url }) => {
    const url = file?.file_data ?? image_url?.url ?? "";
    if (INLINE.test(url)) return inline(url, file?.filename);
    return file?.file_id?.match(FILE_ID) && stored(api, file.file_id.match(FILE_ID)[0]);
  });
  return views.some(Boolean) && h("div.files", {}, views);
}

/** @param {Api} api */
function stored(api, id) {
  const content = () => api.bytes(`files/${id}/content`);
  async function read(state) {
    const info = await orNull(api.get(`files/${id}`));
    if (!info) return;
    state.file = { name: info.filename || id, bytes: info.bytes, content };
    if (PICTURE.test(info.media_type) && info.bytes <= MOST_PICTURE_BYTES)
      state.file.url = await dataUrl(await content());
  }
  return h("figure.file", { key: id }, (state) => {
    state.reading ??= act(state, () => read(state)).then(redraw);
    return [state.file && fileView(state, state.file), problem(state.error)];
  });
}

function inline(url, name) {
  const [start, type] = url.match(INLINE);
  const content = () =>
    new Blob([Uint8Array.from(atob(url.slice(start.length)), (byte) => byte.charCodeAt(0))]);
  const bytes = Math.floor(0.75 * (url.length - start.length));
  const file = { name: name || type.replace("/", "."), bytes, content, url: PICTURE.test(type) && url };
  return h("figure.file", {}, (state) => [fileView(state, file), problem(state.error)]);
}

function fileView(state, { name, bytes, content, url }) {
  const onclick = () => act(state, async () => download(await content(), name));
  return [
    url && h("img", { src: url, alt: name }),
    h(
      "figcaption",
      {},
      h("button.link", { type: "button", onclick }, "Download ", h("bdi", {}, name)),
      ` ${size(bytes)}`,
    ),
  ];
}

function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
