// What all the views share: the way to `bulkhead ui`, and what it last said of the servers.

import { button, field, h, lines, notice, select } from "./dom.js";

/**
 * @typedef {{ state: "locked" } | { state: "always_unlocked" }
 *   | { state: "unlocked", idle_expiry: string, hard_limit: string }} Lock
 * @typedef {{ roots: { path: string }[], capabilities: string[], exec: { allow: string[] },
 *   network: { allow: string[], local_ports: number[] } }} Policy
 * @typedef {{ id: string, command: string, ending: string | null }} Job
 * @typedef {{ id: string, pid: number, lock: Lock, running_calls: number, jobs: Job[], policy: Policy }} Server
 * @typedef {{ servers: Server[], silent: { id: string, why: string }[], always: string[], home: string | null }} State
 * @typedef {{ title: string, draw: (state: State) => HTMLElement, enter?: () => unknown, poll?: () => unknown }} View
 */

export const page = {
  /** Null while it is not known. @type {State | null} */
  state: null,
  /** Half of the session; the cookie is the other half. */
  key: "",
  redraw() {},
  async refresh() {},
};

export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} name @param {object} details @returns {Promise<any>} */
export async function ask(name, details = {}) {
  const body = JSON.stringify({ ask: name, ...details });
  // A page that waited for ever would go on showing a state that has passed.
  const signal = name === "state" ? AbortSignal.timeout(10_000) : null;
  const response = await fetch(`/api/${encodeURIComponent(page.key || "none")}`, { method: "POST", body, signal });
  if (!response.ok) throw new Refusal(await response.text(), response.status);
  return response.json();
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message.replace(/^bulkhead(-remote)?: /gm, "") : "bulkhead ui did not answer.";
}

/**
 * Asks for a change, says how it went, and shows the state after it. A failure stays until it is dismissed.
 * @param {string} name @param {object} details @param {string} done
 */
export async function act(name, details, done) {
  const failure = await ask(name, details).then(() => null, explain);
  const message = notice(failure ? "bad" : "", lines(failure ?? done));
  if (failure) message.append(button("Dismiss", () => message.remove(), "quiet"));
  else setTimeout(() => message.remove(), 3000);
  await page.refresh();
  document.getElementById("messages")?.replaceChildren(message);
  return !failure;
}

/** An answer that a view waits for. Of several in flight, only the last one counts. @template T */
export class Loaded {
  /** @type {T | null} */
  value = null;
  error = "";
  #turn = 0;

  /** @param {string} name @param {object} details */
  async load(name, details = {}) {
    const turn = ++this.#turn;
    const [value, error] = await ask(name, details).then((value) => [value, ""], (error) => [null, explain(error)]);
    if (turn !== this.#turn) return;
    Object.assign(this, { value, error });
    page.redraw();
  }

  /** @param {(value: T) => HTMLElement} draw */
  draw(draw) {
    if (this.error) return notice("bad", lines(this.error));
    return this.value ? draw(this.value) : h("p", { class: "muted" }, "Loading…");
  }
}

/** A path as a shell would show it. @param {string} path */
export function short(path) {
  const home = page.state?.home;
  return home && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;
}

/** @param {Server} server @returns {string | undefined} */
export const workspace = (server) => server.policy.roots[0]?.path;

/** @param {Server} server */
export const title = (server) => short(workspace(server) ?? "No root");

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** In the local zone, with the day unless it is today. @param {string | number} moment */
export function clock(moment) {
  const date = new Date(moment);
  return (date.toDateString() === new Date().toDateString() ? "" : `${DAY.format(date)} `) + CLOCK.format(date);
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

let chosen = "";

/** The server that the Sandbox and Doctor views describe, if any is running. */
export function subject() {
  const servers = page.state?.servers ?? [];
  return (servers.find((server) => server.id === chosen) ?? servers[0])?.id;
}

/** @param {State} state @param {() => unknown} changed */
export function subjectChooser({ servers }, changed) {
  const onchange = (/** @type {string} */ id) => {
    chosen = id;
    changed();
  };
  /** @type {[string, string][]} */
  const choices = servers.map((server) => [server.id, `${title(server)} (${server.id})`]);
  return choices.length > 0 && field("Server", select(choices, subject() ?? "", { onchange }));
}

/** The capabilities that reach past the sandbox. @type {Record<string, string | undefined>} */
export const RISKS = {
  screen: "A connection to the display is authority over the desktop: it sees every window, and the clipboard.",
  notify: "A connection to the session bus or the display is authority over the desktop.",
  input: "It can type into a terminal, so it equals your full rights. The sandbox does not bound what it does.",
};
