// Each server: its lock, what it may do, and what it is running.

import { badge, button, chips, code, confirm, empty, facts, field, h, heading, notice, select, submitted } from "./dom.js";
import { RISKS, act, clock, counted, page, short, title, workspace } from "./page.js";

/** @import { Job, Server, State, View } from "./page.js" */

/** @type {[string, string][]} */
const TIMES = [["5m", "5 minutes"], ["15m", "15 minutes"], ["30m", "30 minutes"], ["1h", "1 hour"], ["4h", "4 hours"], ["8h", "8 hours"]];
const GONE_KEPT = 3;

/** The servers that this page has seen, with no more than their names. @type {Map<string, { name: string, gone?: number }>} */
const seen = new Map();

/** @param {State} state */
export function noteChanges({ servers, silent }) {
  for (const server of servers) seen.set(server.id, { name: title(server) });
  for (const [id, known] of seen) if (![...servers, ...silent].some((server) => server.id === id)) known.gone ??= Date.now();
  const gone = [...seen].filter(([, known]) => known.gone).sort(([, a], [, b]) => Number(b.gone) - Number(a.gone));
  gone.slice(GONE_KEPT).forEach(([id]) => seen.delete(id));
}

/** @param {string} label @param {string} moment */
function countdown(label, moment) {
  const seconds = Math.max(0, Math.round((Date.parse(moment) - Date.now()) / 1000));
  const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor).slice(seconds < 3600 ? 1 : 0);
  return h("div", { class: "countdown" },
    h("span", {}, label),
    h("strong", { role: "timer" }, parts.map((part, index) => String(part).padStart(index ? 2 : 1, "0")).join(":")),
    h("time", { datetime: moment }, `at ${clock(moment)}`));
}

/** @param {Server} server */
async function unlockAlways(server) {
  const body = [
    h("p", {}, "Any agent that is connected to ", code(title(server)), " can then use every enabled tool, at any time and with nobody watching. Any text that the agent reads can steer it."),
    h("p", {}, "It stays on across restarts, until you press Lock."),
  ];
  if (await confirm({ title: "Keep this workspace unlocked?", body, action: "Turn on Always Unlocked", typed: "always" })) {
    await act("unlock_always", { server: server.id, confirmation: "always" }, "Always Unlocked is on.");
  }
}

/** @param {Server} server */
async function stop(server) {
  const body = [h("p", {}, "This ends the server for ", code(title(server)), " and all that it runs. The agent has no tools until its client starts a new one.")];
  if (await confirm({ title: "Stop this server?", body, action: "Stop the server" })) {
    await act("stop", { server: server.id }, "The server has stopped.");
  }
}

/** @param {Server} server */
function lease(server) {
  const { lock } = server;
  const unlock = submitted((times) => act("unlock", { server: server.id, ...times }, "Unlocked."));
  const state = lock.state === "unlocked"
    ? h("div", { class: "countdowns" }, countdown("Locks if idle in", lock.idle_expiry), countdown("Locks at the latest in", lock.hard_limit))
    : h("p", {}, lock.state === "locked"
      ? "The agent can change nothing and run nothing until you unlock."
      : "The agent can use every enabled tool, with no time limit, until you press Lock.");
  const action = { locked: "Unlock", unlocked: "Renew", always_unlocked: "Set a limit" }[lock.state];
  return h("div", { class: `lease ${lock.state}` },
    state,
    h("form", { class: "actions", onsubmit: unlock },
      field("Idle limit", select(TIMES, "30m", { name: "idle" })),
      field("Hard limit", select(TIMES, "4h", { name: "hard" })),
      h("button", { class: lock.state === "locked" && "primary" }, action)));
}

/** @param {Job} job */
function job({ id, command, ending }) {
  return h("div", { class: "job" }, h("span", {}, id), code(command), badge(ending ?? "running", ending ? "" : "good"));
}

/** @param {string} name @param {string} detail @param {Node} state */
function top(name, detail, state) {
  return h("div", { class: "top" }, h("div", {}, h("h2", {}, name), h("p", { class: "muted" }, detail)), state);
}

/** @param {Server} server */
function card(server) {
  const { id, pid, lock, policy, running_calls: calls, jobs } = server;
  const states = { locked: ["Locked", "good"], unlocked: ["Unlocked", "warn"], always_unlocked: ["Always Unlocked", "bad"] };
  const [state, tone] = states[lock.state];
  const network = [...policy.network.allow, ...policy.network.local_ports.map((port) => `127.0.0.1:${port}`)];
  const risks = policy.capabilities.filter((name) => RISKS[name]).map((name) => h("p", { class: "risk" }, `${name}: ${RISKS[name]}`));
  return h("section", { class: "card server", "data-key": id },
    top(title(server), `Server ${id} · process ${pid} · ${counted(calls, "call")} running`, badge(state, tone)),
    lease(server),
    facts([
      ["Roots", chips(policy.roots.map((root) => short(root.path)))],
      ["Capabilities", [chips(policy.capabilities), ...risks]],
      ["Programs", chips(policy.exec.allow)],
      ["Network", chips(network)],
      ["Background jobs", jobs.length ? jobs.map(job) : chips([])],
    ]),
    h("div", { class: "actions foot" },
      lock.state !== "always_unlocked" && workspace(server) && button("Always Unlocked…", () => unlockAlways(server)),
      button("Reload configuration", () => act("reload", { server: id }, "Reloaded.")),
      button("Stop…", () => stop(server))));
}

/** @param {State["silent"][number]} server */
function silentCard({ id, why }) {
  const detail = `Server ${id} · its state is not known: ${why}`;
  return h("section", { class: "card", "data-key": id }, top(seen.get(id)?.name ?? id, detail, badge("Not answering", "warn")));
}

/** @param {string} id @param {string} name @param {number} when */
function goneCard(id, name, when) {
  const dismiss = button("Dismiss", () => seen.delete(id) && page.redraw(), "quiet");
  return h("section", { class: "card gone", "data-key": `gone ${id}` },
    top(name, `Server ${id} · noticed at ${clock(when)}`, h("div", { class: "actions" }, dismiss, badge("Gone"))));
}

/** @type {View} */
export const servers = {
  title: "Servers",
  draw({ servers, silent, always }) {
    const waiting = always.filter((root) => !servers.some((server) => workspace(server) === root));
    const warn = (/** @type {string} */ root) =>
      notice("bad", h("p", {}, "Always Unlocked is on for ", code(short(root)), ": a server that starts there starts unlocked. Lock turns it off."));
    return h("div", { class: "stack" },
      heading("Servers", "One for each agent that is connected. Lock acts on them all."),
      h("div", { class: "stack" },
        servers.map(card),
        silent.map(silentCard),
        waiting.map(warn),
        [...seen].map(([id, { name, gone }]) => (gone ? goneCard(id, name, gone) : null)),
        servers.length + silent.length === 0 &&
          empty("No server is running", "Your MCP client starts one. To set a project up for Claude Code, run ", code("bulkhead init"), " in its folder.")));
  },
};
