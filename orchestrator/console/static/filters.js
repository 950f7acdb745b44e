// A list's filters and its page are in the address, so that a link shows the same list.

import { h } from "./dom.js";
import { address, choice, field } from "./parts.js";

export const PERIOD = {
  since: { label: "From", isTime: true },
  until: { label: "Before", isTime: true },
};

/** The names of those that are offered and the chosen one, as options. */
export const namesOf = (offered, chosen) =>
  [...new Set([...(offered ?? []).map((each) => each.name), chosen])]
    .filter(Boolean)
    .sort()
    .map((name) => [name, name]);

export class Filters {
  #path;
  #fields;
  #signal;
  #query;
  /** What has been typed and not yet submitted. */
  #typed = {};

  /**
   * `fields` are by the API's parameter. One with `options(chosen)` is picked from a list, and any other is
   * typed. A value that its list or its `pattern` does not have is ignored.
   */
  constructor(path, fields, { signal, query }) {
    [this.#path, this.#fields, this.#signal, this.#query] = [path, fields, signal, query];
  }

  update(query) {
    [this.#query, this.#typed] = [query, {}];
  }

  get values() {
    const checked = ([name, { options, pattern, isTime }]) => {
      const given = this.#query.get(name) ?? "";
      if (isTime) return [name, timeOf(given)];
      const isValid = options
        ? options(given).some(([each]) => each === given)
        : (pattern?.test(given) ?? true);
      return [name, isValid ? given : ""];
    };
    return Object.fromEntries(Object.entries(this.#fields).map(checked));
  }

  /** The cursors of all the pages that led here, which is what "Newer" goes back along. */
  get trail() {
    return (this.#query.get("after") ?? "")
      .split(",")
      .filter((cursor) => /^[a-z]+_[0-9a-f]{1,40}$/.test(cursor));
  }

  get isNarrowed() {
    return this.trail.length > 0 || Object.values(this.values).some(Boolean);
  }

  address(trail = this.trail) {
    return address(this.#path, { ...this.values, after: trail.join(",") });
  }

  controls() {
    return Object.entries(this.#fields).map(([name, { label, any, options, isTime, onlyIfSet, pattern }]) => {
      const value = this.values[name];
      const pick = (picked) => (location.hash = address(this.#path, { ...this.values, [name]: picked }));
      if (onlyIfSet && !value) return null;
      if (options) return choice(label, value, [["", any], ...options(value)], pick);
      // A field also reports a change as Back takes it away, which must not undo the Back.
      const onchange = ({ target }) => {
        if (this.#signal.aborted || !(name in this.#typed) || !target.reportValidity()) return;
        pick(isTime ? timeOf(target.value) : target.value.trim());
      };
      const oninput = ({ target }) => (this.#typed[name] = target.value);
      const shown = this.#typed[name] ?? (isTime ? localTime(value) : value);
      const kind = isTime ? { type: "datetime-local" } : { placeholder: any, pattern: pattern?.source };
      return field(label, h("input", { ...kind, value: shown, oninput, onchange }));
    });
  }

  pager(next) {
    return h(
      "nav.pager",
      { "aria-label": "More" },
      this.trail.length > 0 && h("a.button", { href: this.address(this.trail.slice(0, -1)) }, "Newer"),
      next && h("a.button", { href: this.address([...this.trail, next]) }, "Older"),
    );
  }
}

/** A year that is still being typed, such as 0020, is no time yet. */
function timeOf(text) {
  const moment = new Date(text);
  return moment.getFullYear() >= 1970 && moment.getFullYear() < 9999 ? moment.toISOString() : "";
}

function localTime(moment) {
  if (!moment) return "";
  return new Date(Date.parse(moment) - 60_000 * new Date(moment).getTimezoneOffset())
    .toISOString()
    .slice(0, 16);
}
