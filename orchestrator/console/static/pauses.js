// The switch that pauses a tool, and the banner that shows while any is paused.

import { h } from "./dom.js";
import { act } from "./live.js";
import { recall } from "./memory.js";
import { address, button, confirmed, failed, notice } from "./parts.js";

/** @param {Live<Tool[]>} tools */
export function pauseBanner(tools) {
  const paused = tools.data?.filter((tool) => tool.paused) ?? [];
  const link = ({ name }, index) => [index > 0 && ", ", h("a", { href: address("tools", { name }) }, name)];
  return (
    paused.length > 0 &&
    h(
      "aside.banner",
      { "aria-label": "Paused tools" },
      notice(
        "warn",
        h("strong", {}, "Paused: "),
        paused.map(link),
        ". No call starts until its tool is resumed.",
      ),
    )
  );
}

/**
 * Pausing takes one click, since it may be urgent. Resuming lets held calls run, so it asks first.
 * @param {Api} api
 * @param {Tool} tool
 */
export function pauseSwitch(api, tool, changed) {
  /** @param {"pause" | "resume"} action */
  async function send(action) {
    const by = recall("name")?.trim() || undefined;
    const { paused } = await api.post(`tools/${tool.name}/${action}`, { by }).finally(changed);
    tool.paused = paused;
    if (paused && action === "resume")
      throw new Error(
        `It is paused for every tenant. An operator can run \`toolq resume --all-tenants ${tool.name}\`.`,
      );
  }
  const labels = { ask: `Resume ${tool.name}`, yes: "Yes, let its calls run", no: "Keep it paused" };
  return h("div.stack", { key: `paused ${tool.paused}` }, (state) => [
    h(
      "div.actions",
      {},
      tool.paused
        ? confirmed(state, labels, () => send("resume"))
        : button(`Pause ${tool.name}`, () => act(state, () => send("pause")), state),
    ),
    failed(state),
  ]);
}
