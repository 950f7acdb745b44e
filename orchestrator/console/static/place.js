// One's place on a page: how far it is scrolled, and what is opened or lengthened. Each entry of the
// browser's history has its own, so Back and a reload find the page as it was left.

import { randomId, recall, remember } from "./memory.js";

let entry = null;
/** @type {Record<string, any>} */
let place = {};
let arriving = false;

/** An object or a list that belongs to the place. Change it, and the change is kept. */
export const kept = (name, initial = {}) => (place[name] ??= initial);

/** Marks what a link points at, which is then scrolled to. */
export const linkedTo = (isTarget) => ({ "aria-current": isTarget && "location" });

export function leave() {
  if (entry) remember(`place.${entry}`, arriving ? place : { ...place, scroll: scrollY });
  [entry, place, arriving] = [null, {}, false];
}

export function arrive() {
  leave();
  history.scrollRestoration = "manual"; // the browser would do it before the data has come
  if (!history.state) history.replaceState({ entry: randomId() }, "");
  entry = history.state.entry;
  [place, arriving] = [recall(`place.${entry}`) ?? {}, true];
  scrollTo(0, 0);
}

/** Called after each drawing. It scrolls once, when nothing on the page is still loading. */
export function scrollToPlace() {
  if (!arriving || document.querySelector("[aria-busy=true]")) return;
  arriving = false;
  if ("scroll" in place) scrollTo(0, place.scroll);
  else document.querySelector("[aria-current=location]")?.scrollIntoView();
}
