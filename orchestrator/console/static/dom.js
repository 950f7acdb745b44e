// Draws a description of the page by changing only what differs from the last one, so that a live update
// keeps the focus, the selection, typed text and open panels. A string always becomes a text node, in
// which no character can hide or reorder the others.

import { visible } from "./words.js";

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();
let draw = null;
let scheduled = false;

/**
 * Describes an element. A child is a description, a string, a number, a list, nothing, or a function
 * `(state, element) => children`, whose `state` lasts as long as the element.
 * The prop `key` tells siblings apart where their places may change.
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...rest } = props ?? {};
  return {
    tag,
    key,
    children,
    props: { ...rest, class: [...classes, rest.class].filter(Boolean).join(" ") || null },
  };
}

/** `afterwards` is called after each drawing. */
export function mount(root, view, afterwards = () => {}) {
  draw = () => {
    drawChildren(root, [view()]);
    afterwards();
  };
  draw();
}

/** Happens by itself after each event handler, and again when an async one ends. */
export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(drawNow);
}

/** For code that is about to focus or measure what it has just described. */
export function drawNow() {
  scheduled = false;
  draw?.();
}

function* flatten(children, path, parent) {
  for (const [index, child] of children.entries()) {
    const place = `${path}/${index}`;
    if (typeof child === "function") yield* flatten([child(drawn.get(parent).state, parent)], place, parent);
    else if (Array.isArray(child)) yield* flatten(child, place, parent);
    else if (child?.tag)
      yield [`${child.tag} ${child.key === undefined ? place : `${path}#${child.key}`}`, child];
    else if (child || child === 0) yield [place, String(child)];
  }
}

function drawChildren(parent, children) {
  const wanted = new Map(flatten(children, "", parent));
  const kept = new Map();
  // Removing first means that the nodes which stay need not move, and a node that moves loses the focus.
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, key, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof child !== "string") update(node, child);
    else if (drawn.get(node).text !== child) node.data = visible((drawn.get(node).text = child));
  }
}

function create(parent, key, child) {
  const namespace = child.tag === "svg" ? SVG : parent.namespaceURI;
  const node = child.tag ? document.createElementNS(namespace, child.tag) : document.createTextNode("");
  drawn.set(node, { key, props: {}, state: {} });
  return node;
}

function update(element, { props, children }) {
  const record = drawn.get(element);
  const before = record.props;
  record.props = props;
  for (const name of Object.keys({ ...before, ...props })) {
    if (name === "value" || props[name] === before[name]) continue;
    if (name.startsWith("on")) listen(element, name.slice(2), props[name]);
    else if (name.startsWith("--")) element.style.setProperty(name, props[name]);
    else if (props[name] == null || props[name] === false) element.removeAttribute(name);
    else element.setAttribute(name, props[name] === true ? "" : props[name]);
  }
  drawChildren(element, children);
  // A field with `oninput` keeps its own description current. Any other keeps what was typed in it until
  // the description's value changes.
  const shown = props.oninput ? element.value : before.value;
  if (props.value !== shown) element.value = props.value ?? "";
}

function listen(element, type, handler) {
  if (handler) element.addEventListener(type, dispatch);
  else element.removeEventListener(type, dispatch);
}

async function dispatch(event) {
  if (event.type === "submit") event.preventDefault();
  redraw();
  try {
    await drawn.get(event.currentTarget).props[`on${event.type}`](event);
  } finally {
    redraw();
  }
}
