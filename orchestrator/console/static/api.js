// The public API. The key travels only in a header, which is why events are read with fetch.
// Addresses are relative, so that the console also works below a proxy's path.

import { parse, stringify } from "./json.js";
import { hasSignedOut } from "./memory.js";

const PATIENCE_MS = 30_000;
const UNREACHABLE = "toolq does not answer. Is the orchestrator running?";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {<T>(reading: Promise<T>) => Promise<T>} Gives null for what does not exist. */
export const orNull = (reading) =>
  reading.catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export function withQuery(path, query) {
  const search = String(
    new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0)),
  );
  return search ? `${path}?${search}` : path;
}

export class Api {
  #key;
  #signal;
  #onUnauthorized;
  #clockOffset = 0;
  /** @type {Caller} */
  me = null;

  /** Once `signal` aborts, no request is sent and none that is on its way succeeds. */
  constructor(key, signal, onUnauthorized) {
    this.#key = key;
    this.#signal = signal;
    this.#onUnauthorized = onUnauthorized;
  }

  can(scope) {
    return this.me.scopes.includes(scope);
  }

  /** The server's time, which is what stored times are compared with. */
  now() {
    return Date.now() + this.#clockOffset;
  }

  /** A parameter with no value is left out. */
  get = /** @type {Get} */ ((path, query = {}) => this.#json(withQuery(path, query), {}));

  all = /** @type {GetAll} */ ((path, query = {}) => this.#all(path, query));

  post = /** @type {Post} */ (
    (path, body = {}, headers = {}) =>
      this.#json(path, {
        method: "POST",
        body: stringify(body),
        headers: { "content-type": "application/json", ...headers },
      })
  );

  /** @returns {Promise<any>} */
  async #all(path, query) {
    const items = [];
    for (let page = { data: [], next: "" }; page.next !== null; items.push(...page.data)) {
      page = await this.#json(withQuery(path, { ...query, after: page.next }), {});
    }
    return items;
  }

  async bytes(path) {
    const reply = await this.#send(path, { signal: this.#signal });
    return reply.blob().catch(unreachable);
  }

  /** Yields a job's events as {id, event, data}, with no results, until the server ends the stream. */
  async *events(jobId, after, signal) {
    const headers = after ? { "last-event-id": after } : {};
    const reply = await this.#send(`jobs/${jobId}/events?results=false`, { headers, signal });
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    /** @type {Record<string, string>} */
    let fields = {};
    let partial = "";
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const lines = piece.value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      for (const line of lines) {
        const colon = line.indexOf(": ");
        if (colon > 0) fields[line.slice(0, colon)] = line.slice(colon + 2);
        if (line) continue;
        if (fields.data) yield { id: fields.id, event: fields.event, data: parse(fields.data) };
        fields = {};
      }
    }
  }

  async #json(path, options) {
    const reply = await this.#send(path, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    const text = await reply.text().catch(unreachable);
    if (!reply.headers.get("content-type")?.includes("json")) {
      throw new ApiError(
        502,
        "Something other than toolq answered. If a proxy signs you in, reload the page.",
      );
    }
    return parse(text);
  }

  async #send(path, options) {
    // A tab that the browser had frozen may not yet have heard that its duplicate signed out.
    if (hasSignedOut()) this.#onUnauthorized();
    const headers = { ...options.headers, ...(this.#key && { authorization: `Bearer ${this.#key}` }) };
    const signal = AbortSignal.any([this.#signal, options.signal]);
    const reply = await fetch(`v1/${path}`, { ...options, headers, signal, cache: "no-store" }).catch(
      unreachable,
    );
    // The header has whole seconds and may be a little old, so only a clear difference counts.
    const offset = Date.parse(reply.headers.get("date")) - Date.now();
    this.#clockOffset = Math.abs(offset) > 5000 ? offset : 0;
    if (reply.ok) return reply;
    if (reply.status === 401) this.#onUnauthorized();
    const body = await reply.json().catch(() => null);
    throw new ApiError(
      reply.status,
      body?.error?.message ?? `The server answered with status ${reply.status}.`,
    );
  }
}

/** @returns {never} */
function unreachable() {
  throw new ApiError(0, UNREACHABLE);
}
