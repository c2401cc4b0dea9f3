// The matrix of tools against rights, and behind each row the profile that the kernel enforces.

import { badge, button, chips, code, dialog, h, heading, lines, notice } from "./dom.js";
import { Loaded, RISKS, ask, explain, short, subject, subjectChooser } from "./page.js";

/**
 * @typedef {{ tool: string | null, capability: string | null, state: string, profile: string, roots: string[],
 *   elsewhere: string[], exec: boolean, socket: boolean }} Row
 * @typedef {{ name: string, summary: string, hash: string, tools: string[], otherwise: string, settings: string[],
 *   grants: { rights: string[], paths: string[], resolved: string[], why: string }[],
 *   rules: { group: string, text: string, why: string }[], command: Profile | null }} Profile
 */

/** Any other right follows these. */
const ORDER = ["read", "list", "write", "create", "remove", "move", "symlink", "special", "run"];
const MARKS = { both: "In the roots and elsewhere", roots: "In the roots", elsewhere: "Only in other named places", yes: "Allowed", no: "Refused" };

/** @type {Loaded<Row[]>} */
const matrix = new Loaded();
/** @type {string | undefined} */
let loadedFor;

const load = () => matrix.load("profiles", { server: (loadedFor = subject()) });

/** @param {keyof typeof MARKS} kind */
const mark = (kind) => h("span", { class: `mark ${kind}`, role: "img", "aria-label": MARKS[kind], title: MARKS[kind] });

/** @param {Profile} profile @returns {HTMLElement[]} */
function describe({ summary, hash, tools, grants, rules, otherwise, settings, command }) {
  const rule = (/** @type {import("./dom.js").Child[]} */ what, /** @type {string} */ why) => h("li", {}, h("div", {}, what), h("p", { class: "muted" }, why));
  const places = (/** @type {Profile["grants"][number]} */ { rights, paths, resolved }) =>
    [h("strong", {}, rights.join(", ") || "no right"), " on ", chips(resolved.map(short), `${paths.join(", ")} (nothing here)`)];
  return [
    h("p", {}, summary),
    h("p", { class: "muted" }, `${tools.length ? `Used by ${tools.join(", ")}. ` : ""}Hash ${hash}, as in the audit log.`),
    h("h3", {}, "Files (Landlock)"),
    h("ul", { class: "rules" }, grants.map((grant) => rule(places(grant), grant.why)), rule(["any other path is refused"], "")),
    h("h3", {}, "System calls (seccomp)"),
    h("ul", { class: "rules" }, rules.map(({ text, group, why }) => rule([code(text)], `${group}: ${why}`)), rule([otherwise], "")),
    h("h3", {}, "Settings"),
    h("ul", { class: "rules" }, settings.map((setting) => rule([code(setting)], ""))),
    ...(command ? [h("h2", {}, "It also has all that its commands have"), ...describe(command)] : []),
  ];
}

/** @param {Row} row */
async function show({ profile: name, capability }) {
  const body = await ask("profile", { server: subject(), name }).then(describe, (error) => [notice("bad", lines(explain(error)))]);
  const risk = RISKS[capability ?? ""];
  const content = h("div", { class: "scroll", tabindex: "0" }, risk && notice("bad", risk), body);
  const opened = dialog(`The ${name} profile`, [content, h("div", { class: "actions end" }, button("Close", () => opened.close()))], "wide");
}

/** @param {Row[]} rows */
function table(rows) {
  const held = new Set(rows.flatMap((row) => [...row.roots, ...row.elsewhere]));
  const rights = [...new Set([...ORDER, ...held])].filter((right) => held.has(right));
  const columns = ["Tool", "Profile", ...rights, "exec", "socket"];
  const line = (/** @type {Row} */ row) => {
    const kind = (/** @type {string} */ right) =>
      row.roots.includes(right) ? (row.elsewhere.includes(right) ? "both" : "roots") : row.elsewhere.includes(right) ? "elsewhere" : "no";
    return h("tr", {},
      h("th", { scope: "row" }, button(row.tool ?? row.profile, () => show(row), "link")),
      h("td", {}, row.profile),
      rights.map((right) => h("td", {}, mark(kind(right)))),
      [row.exec, row.socket].map((allowed) => h("td", {}, mark(allowed ? "yes" : "no"))));
  };
  const groupOf = (/** @type {Row} */ row) => (row.tool ? (row.capability ?? "always there") : "other processes");
  const group = (/** @type {string} */ name) => {
    const members = rows.filter((row) => groupOf(row) === name);
    const { state } = members[0];
    const label = h("span", {}, name, state !== "-" && badge(state, state === "off" ? "" : "good"));
    return h("tbody", {}, h("tr", { class: "group" }, h("th", { scope: "rowgroup", colspan: String(columns.length) }, label)), members.map(line));
  };
  const legend = /** @type {const} */ (["roots", "elsewhere", "both", "yes", "no"]).map((kind) => h("span", {}, mark(kind), MARKS[kind]));
  return h("section", { class: "card flush" },
    h("p", { class: "legend" }, legend),
    h("div", { class: "scroll", tabindex: "0", role: "group", "aria-label": "Tools and their rights" },
      h("table", { class: "matrix" },
        h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)))),
        [...new Set(rows.map(groupOf))].map(group))));
}

/** @type {import("./page.js").View} */
export const sandbox = {
  title: "Sandbox",
  enter: load,
  poll: () => loadedFor !== subject() && load(),
  draw: (state) => h("div", { class: "stack" },
    heading("Sandbox", "What the kernel lets each tool's worker do. Open a tool for its rules and their reasons.", subjectChooser(state, load)),
    matrix.draw(table)),
};
