// The sidebar and the theme, which the console and the API reference share.

import { h } from "./dom.js";
import { icon } from "./icons.js";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("toolq.theme") ?? "system";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const opposite = system === "dark" ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === opposite ? "system" : opposite;
  localStorage.setItem("toolq.theme", root.dataset.theme);
}

export function sideItem(picture, label, props, extra) {
  return h(
    props.href ? "a.side-item" : "button.side-item",
    { title: label, ...props },
    icon(picture),
    h("span.label", {}, label),
    extra,
  );
}

export function frame({ home, links, extras, footer = null }, content) {
  const skip = () => document.querySelector("main").focus();
  return h(
    "div.frame",
    {},
    h("button.button.skip", { onclick: skip }, "Skip to the content"),
    h(
      "aside.side",
      {},
      h("a.brand", { href: home }, h("img", { src: "console/logo.svg", alt: "" }), "toolq"),
      h("nav", { "aria-label": "Pages" }, links),
      h("div.extras", {}, extras, sideItem("theme", "Switch theme", { onclick: switchTheme })),
      footer && h("p.whoami", {}, footer),
    ),
    h("main", { tabindex: -1 }, content),
  );
}
