// The audit log, newest first. Its rows are added in place: there can be thousands.

import { badge, button, field, h, heading, lines, notice, submitted } from "./dom.js";
import { ask, clock, counted, explain, short } from "./page.js";

/**
 * @typedef {{ timestamp: string, level: string, msg: string, meta: Record<string, unknown> }} Entry
 * @typedef {{ tail: number, entries: string[], cut: boolean }} Batch
 */

const FIRST_LINES = 200;
const MOST_LINES = 2000;
/** These have a place of their own in the row, or appear only when it is opened. */
const NOT_DETAILS = `server seq call root tool paths outcome duration_ms profile profile_hash policy lock
  job program argv argv_sha256 exit changed changed_count refused`.split(/\s+/);

let query = {};
let limit = FIRST_LINES;
/** Null while there is none to follow. @type {number | null} */
let tail = null;
let turn = 0;
let cut = false;

const rows = h("div", { class: "log" });
const problem = h("div");
const footer = h("div", { class: "actions foot" });

/** @param {unknown} value */
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {unknown} value */
const list = (value) => (Array.isArray(value) ? value.map(text) : []);

/** How it went, in a word or two. A command's call is "ok" however the command fared. @param {Entry} entry */
function outcomeOf({ level, msg, meta }) {
  if (!meta.tool) return level === "warn" ? "warning" : "";
  if (list(meta.refused).length) return "partly refused";
  const [how, number] = Object.entries(meta.exit ?? {})[0] ?? [];
  if (meta.outcome === "ok" && typeof number === "number" && number) return `${how === "code" ? "exit status" : how} ${number}`;
  return text(meta.outcome ?? msg.replace("call ", ""));
}

/** @param {Entry["meta"]} meta */
function detailsOf(meta) {
  const others = Object.entries(meta).filter(([name, value]) => value !== null && !NOT_DETAILS.includes(name));
  return [
    meta.argv ? list(meta.argv).join(" ") : meta.program,
    ...list(meta.refused).map((act) => `refused: ${act}`),
    ...list(meta.paths),
    meta.changed_count && `changed: ${list(meta.changed).join(", ")}`,
    meta.job,
    ...others.map(([name, value]) => `${name}=${text(value)}`),
  ].filter(Boolean).map(text);
}

/** @param {Entry} entry */
function row(entry) {
  const { timestamp, level, msg, meta } = entry;
  const [outcome, details] = [outcomeOf(entry), detailsOf(meta)];
  const isCall = meta.tool && msg.startsWith("call");
  const element = h("details", { class: level === "warn" && "refused" },
    h("summary", {},
      h("time", { datetime: timestamp }, clock(timestamp)),
      h("span", { class: isCall ? "tool" : "event" }, isCall ? text(meta.tool) : msg),
      h("span", { class: "outcome" }, outcome && badge(outcome, level === "warn" ? "bad" : outcome === "ok" ? "good" : "")),
      h("span", { class: "subject" }, details.map((detail) => h("bdi", {}, detail))),
      h("span", { class: "root" }, meta.root ? short(text(meta.root)) : "")));
  element.addEventListener("toggle", () => element.append(lines(JSON.stringify(entry, null, 2))), { once: true });
  return element;
}

/** @param {Batch} batch */
function add(batch) {
  for (const line of batch.entries) {
    /** @type {Entry} */
    const entry = JSON.parse(line);
    const [element, call] = [row(entry), `call-${entry.meta.server}-${entry.meta.call}`];
    // The line of a call's end stands for that of its start.
    if (entry.msg === "call") document.getElementById(call)?.remove();
    if (entry.msg === "call started") element.id = call;
    rows.prepend(element);
  }
  cut ||= batch.cut || rows.childElementCount > limit;
  while (rows.childElementCount > limit) rows.lastElementChild?.remove();
  const count = counted(rows.childElementCount, "event");
  const older = limit < MOST_LINES ? button("Show older", () => open(Math.min(limit * 3, MOST_LINES))) : "Set Until to see older ones.";
  footer.replaceChildren(h("span", {}, cut ? `The newest ${count}.` : rows.firstChild ? `${count}.` : "Nothing in the log matches."), cut ? older : "");
}

/** @param {number} count */
async function open(count) {
  const mine = ++turn;
  [tail, limit] = [null, count];
  rows.ariaBusy = "true";
  /** @type {Batch | string} */
  const batch = await ask("activity", { ...query, lines: limit }).catch(explain);
  if (mine !== turn) return;
  [rows, problem, footer].forEach((part) => part.replaceChildren());
  rows.ariaBusy = "false";
  if (typeof batch === "string") return problem.append(notice("bad", lines(batch)));
  [tail, cut] = [batch.tail, false];
  add(batch);
}

const filter = submitted(({ since, until, workspace, tools, denied }) => {
  const given = { since: since || null, until: until || null, workspace: workspace || null };
  query = { ...given, tools: tools.split(/[\s,]+/).filter(Boolean), denied: Boolean(denied) };
  open(FIRST_LINES);
});

/** @param {string} name @param {string} placeholder */
const input = (name, placeholder) => h("input", { name, placeholder, autocomplete: "off", spellcheck: "false" });

const whole = h("div", { class: "stack" },
  heading("Activity", "The audit log as it is written, newest first. Open a row for its whole record."),
  h("form", { class: "filters", onchange: filter, onsubmit: (event) => event.preventDefault() },
    field("Since", input("since", "2h")),
    field("Until", input("until", "2030-01-08 14:30")),
    field("Workspace", input("workspace", "~/code/app")),
    field("Tools", input("tools", "fs_write, fs_edit")),
    h("label", { class: "check" }, h("input", { type: "checkbox", name: "denied" }), "Refusals only")),
  problem,
  h("section", { class: "card flush" }, rows, footer));

/** @type {import("./page.js").View} */
export const activity = {
  title: "Activity",
  draw: () => whole,
  enter: () => open(limit),
  async poll() {
    if (tail === null) return;
    const mine = turn;
    /** @type {Batch | null} */
    const batch = await ask("more_activity", { tail }).catch(() => null);
    if (mine !== turn) return;
    // Either way lines were missed, and the list must have no gap.
    if (!batch || batch.cut) return open(limit);
    if (batch.entries.length) add(batch);
  },
};
