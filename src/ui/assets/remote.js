// The link to a relay, as `bulkhead-remote` reports it. The credential is fetched only by Reveal.

import { badge, button, code, confirm, dialog, empty, facts, h, heading, lines, notice } from "./dom.js";
import { Loaded, act, ask, clock, explain } from "./page.js";

/**
 * @typedef {{ link: string, since: string | null, error: string | null, server: string | null, relay: string,
 *   device: { id: string, name: string }, url: string, zone: { name: string, key: string } | null }} Link
 */

/** @type {Record<string, [string, string] | undefined>} */
const STATES = { connected: ["Connected", "good"], connecting: ["Connecting", "warn"], stopped: ["The agent is not running", ""] };

/** @type {Loaded<Link>} */
const status = new Loaded();

const load = () => status.load("remote");

async function reveal() {
  const draw = (/** @type {string} */ url) => [
    h("p", {}, "Whoever has this address can use this machine's tools, as far as the policy and the lock allow."),
    h("p", { class: "secret" }, code(url)),
  ];
  const body = await ask("reveal").then(draw, (error) => [notice("bad", lines(explain(error)))]);
  const opened = dialog("This device's MCP URL", [...body, h("div", { class: "actions end" }, button("Hide", () => opened.close()))]);
}

async function rotate() {
  const body = [h("p", {}, "The present URL stops working at once, and its open calls end. Each client then needs the new one.")];
  if (await confirm({ title: "Rotate the credential?", body, action: "Rotate" })) {
    await act("rotate", {}, "Rotated. Reveal shows the new URL.");
  }
}

/** @param {Link} link */
function panel({ link, since, error, server, relay, device, url, zone }) {
  if (link === "absent") {
    return empty("Remote access is not installed", "Nothing can reach these servers from elsewhere. For a client that needs a URL, install ", code("bulkhead-remote"), " beside ", code("bulkhead"), ".");
  }
  if (link === "unregistered") {
    return empty("No relay is set up", "To serve this machine through a relay of your own, run ", code("bulkhead-remote agent --relay URL"), ".");
  }
  const [state, tone] = STATES[link] ?? [link, ""];
  const detail = [`Device ${device.id}`, server && `server ${server}`, since && `since ${clock(since)}`].filter(Boolean).join(" · ");
  const member = zone && [
    h("strong", {}, zone.name),
    h("p", { class: "muted" }, "Its administrator can unlock this machine for up to an hour. Lock always wins, and Always Unlocked is refused."),
  ];
  return h("section", { class: "card" },
    h("div", { class: "top" }, h("div", {}, h("h2", {}, device.name), h("p", { class: "muted" }, detail)), badge(state, tone)),
    error && notice("warn", lines(error)),
    facts([
      ["Relay", code(relay)],
      ["MCP URL", code(url)],
      ["Zone", member ?? h("span", { class: "muted" }, "none")],
      ...(zone ? /** @type {[string, Node][]} */ ([["Administrator's key", code(zone.key)]]) : []),
    ]),
    h("div", { class: "actions foot" }, button("Reveal", reveal), button("Rotate…", rotate)));
}

/** @type {import("./page.js").View} */
export const remote = {
  title: "Remote",
  enter: load,
  poll: load,
  draw: () => h("div", { class: "stack" },
    heading("Remote", "Access through a relay. The policy, the lock and the log apply to it unchanged."),
    status.draw(panel)),
};
