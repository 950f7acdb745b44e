// Every list whose rows come and go by themselves is a LiveList, so that a click always lands on the row
// that it was meant for:
//   1. While a list is in use, no row leaves it and none comes in above another.
//   2. Whatever else changes on the page, the row under the pointer stays there.
//   3. A row that has moved takes no click on its buttons until the person has had time to see that.

import { h } from "./dom.js";

const REACTION_MS = 700;
// A finger gives no sign of where it is about to land, so on a touch screen a list is always in use.
const touchScreen = matchMedia("(hover: none)");

export class LiveList {
  /** The rows on the page. */
  shown = [];
  #behind = { arrived: 0, departed: 0 };
  #element = null;
  #catchUp = false;
  #newestFirst;

  constructor({ newestFirst = false } = {}) {
    this.#newestFirst = newestFirst;
  }

  /**
   * Gives `view` its data: the `rows` that belong in the list, and the present state of the others on the
   * page, which `read(row)` fetches. One that no longer exists is marked `deleted`.
   */
  async withDeparted(rows, read) {
    const ids = new Set(rows.map((row) => row.id));
    const departed = this.shown.filter((row) => !ids.has(row.id) && !row.deleted);
    return { rows, others: await Promise.all(departed.map((row) => orDeleted(row, read(row)))) };
  }

  /** Null if there is no row to show. Each row has an `id`. */
  view(selector, { rows, others }, rowView) {
    const before = new Set(this.shown.map((row) => row.id));
    const latest = new Map([...this.shown, ...others, ...rows].map((row) => [row.id, row]));
    const arrived = rows.filter((row) => !before.has(row.id));
    const inUse = touchScreen.matches || this.#element?.matches(":hover, :focus-within");
    const hold = inUse && before.size > 0 && !this.#catchUp;
    this.shown = hold
      ? [...[...before].map((id) => latest.get(id)), ...(this.#newestFirst ? [] : arrived)]
      : rows;
    this.#behind = {
      arrived: hold && this.#newestFirst ? arrived.length : 0,
      departed: hold ? before.size + arrived.length - rows.length : 0,
    };
    this.#catchUp = false;
    if (!this.shown.length) return null;
    return h(`${selector}.live-list`, {}, (_, element) => {
      this.#element = element;
      return this.shown.map(rowView);
    });
  }

  /** After `view`: a button that brings a held list up to date. */
  catchUpButton() {
    const { arrived, departed } = this.#behind;
    const label = arrived ? `Show ${arrived} new` : departed > 0 && `Clear ${departed} done`;
    return label && h("button.link.catch-up", { onclick: () => (this.#catchUp = true) }, label);
  }
}

/** The row as it is read again, or else marked as deleted. */
export async function orDeleted(row, reading) {
  try {
    return await reading;
  } catch (error) {
    if (error.status !== 404) throw error;
    return { ...row, deleted: true };
  }
}

export const pointsAtList = () => Boolean(document.querySelector(".live-list:hover"));

const topOf = (element) => element.getBoundingClientRect().top;
const allRows = () => [...document.querySelectorAll(".live-list > *")];
const timers = new WeakMap();
let gap = 0;

/** Draws the page under rules 2 and 3. */
export function drawSteadily(draw) {
  const anchors = [".live-list .button:hover", ".live-list > :hover"].map((each) =>
    document.querySelector(each),
  );
  const tops = new Map(
    [...allRows(), ...anchors.filter(Boolean)].map((element) => [element, topOf(element)]),
  );
  const focused = document.activeElement?.closest(".live-list > *");
  draw();

  const moved = (element) => topOf(element) - tops.get(element);
  const anchor = anchors.find((element) => element?.isConnected);
  if (anchor && Math.abs(moved(anchor)) >= 1) scrollAnywhere(scrollY - gap + moved(anchor));
  else if (!pointsAtList()) scrollAnywhere(null);

  const someLeft = [...tops.keys()].some((element) => !element.isConnected);
  for (const row of allRows()) if (tops.has(row) ? Math.abs(moved(row)) > 4 : someLeft) pauseClicks(row);
  // A button that had the focus has gone.
  if (focused?.isConnected && document.activeElement === document.body)
    focused.focus({ preventScroll: true });
}

/** Also above the page's top or past its end, by adding blank space there. Null takes that away. */
function scrollAnywhere(top) {
  const style = document.querySelector("main")?.style ?? {};
  gap = Math.max(0, -top);
  style.paddingTop = gap ? `${gap}px` : "";
  style.minHeight = top > 0 ? `${top + innerHeight}px` : "";
  if (top !== null) scrollTo(0, Math.max(0, top));
}

function pauseClicks(row) {
  row.toggleAttribute("data-moved", true);
  clearTimeout(timers.get(row));
  timers.set(
    row,
    setTimeout(() => row.removeAttribute("data-moved"), REACTION_MS),
  );
}
