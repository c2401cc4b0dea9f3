// What the configuration file grants, one change at a time. Whatever widens it is confirmed first.

import { badge, chips, code, confirm, field, h, heading, notice, select, submitted } from "./dom.js";
import { Loaded, RISKS, act, short, title, workspace } from "./page.js";

/**
 * @import { Policy, Server } from "./page.js"
 * @typedef {"capabilities" | "programs" | "hosts"} List
 * @typedef {Record<List, string[]>} Grants
 * @typedef {{ file: string, ceiling: string | null, workspaces: string[], stored: Grants, effective: Grants,
 *   most: Grants, capabilities: { name: string, tools: string[] }[] }} Shown
 */

/** @type {Record<string, string | undefined>} */
const MEANINGS = {
  read: "Read and search files in the roots, even while locked.",
  write: "Create and edit files in the roots.",
  delete: "Move and delete files in the roots.",
  exec: "Run the allowed programs in the sandbox. They can change and delete files in the roots.",
  background: "Start the allowed programs in the sandbox, and leave them running.",
  "host-processes": "List this machine's processes, and signal yours.",
  screen: "Take screenshots, list windows and read the clipboard.",
  notify: "Show you notifications and questions.",
  input: "Move the mouse, type, and set the clipboard.",
  mcp: "Call the external MCP servers that the configuration names.",
};

/** @type {Record<List, (policy: Policy) => string[]>} */
const IN_FORCE = {
  capabilities: (policy) => policy.capabilities,
  programs: (policy) => policy.exec.allow,
  hosts: (policy) => policy.network.allow,
};

/** @type {Loaded<Shown>} */
const shown = new Loaded();
/** A workspace, or "" for the defaults. Null until the view is first opened. @type {string | null} */
let scope = null;

const load = () => shown.load("grants", { workspace: scope || null });

/** @param {List} list @param {string} item @returns {(string | false | undefined)[]} */
function consequences(list, item) {
  if (list === "capabilities") return [MEANINGS[item], RISKS[item]];
  if (list === "hosts") return ["Commands can then fetch from there, and send there whatever they can read."];
  return [item === "*" ? "The agent can then start any program, in the sandbox." : "The agent can then start it in the sandbox, with any arguments, and it can start others there."];
}

/** @param {List} list @param {string} item @param {boolean} allow */
async function change(list, item, allow) {
  const where = scope;
  const body = [
    ...consequences(list, item).map((text) => text && h("p", { class: text === RISKS[item] && "risk" }, text)),
    h("p", {}, "This applies at once to ", where ? code(short(where)) : "every workspace that has no list of its own", "."),
  ];
  const action = list === "capabilities" ? "Enable" : "Allow";
  if (allow && !(await confirm({ title: `${action} ${item}?`, body, action }))) return false;
  const done = await act("change", { workspace: where || null, list, item, allow, confirmed: allow }, "Saved.");
  await load();
  return done;
}

/** The file is not the last word, so say where a server differs from it. @param {List} list @param {Shown} shown @param {Server[]} servers */
function differences(list, { effective }, servers) {
  const spelled = (/** @type {string[]} */ items) => JSON.stringify([...new Set(items)].sort());
  const differs = (/** @type {Server} */ server) =>
    (!scope || workspace(server) === scope) && spelled(IN_FORCE[list](server.policy)) !== spelled(effective[list]);
  const cause = `${scope ? "Its flags beat the file" : "Its workspace's own list, or its flags, beat these defaults"}, or it has not been reloaded since the file changed.`;
  return h("div", {}, servers.filter(differs).map((server) =>
    notice("warn", h("p", {}, `Server ${server.id} (${title(server)}) runs with `, chips(IN_FORCE[list](server.policy)), ` instead. ${cause}`))));
}

/** @param {Shown["capabilities"][number]} capability @param {Shown} shown */
function capability({ name, tools }, { effective, most }) {
  const [on, fixed] = [effective.capabilities.includes(name), !most.capabilities.includes(name)];
  const onclick = () => change("capabilities", name, !on);
  return h("li", {},
    h("button", { type: "button", role: "switch", "aria-checked": String(on), "aria-label": name, disabled: fixed, onclick }),
    h("div", {},
      h("p", {}, h("strong", {}, name), fixed && badge("Fixed off by the ceiling"), h("span", {}, MEANINGS[name])),
      RISKS[name] && h("p", { class: "risk" }, RISKS[name]),
      h("p", { class: "tools" }, tools.join("  "))));
}

/**
 * @param {List} list
 * @param {{ name: string, text: string, label: string, example: string }} words
 * @param {Shown} shown
 * @param {Server[]} servers
 */
function editor(list, { name, text, label, example }, shown, servers) {
  const item = (/** @type {string} */ entry) => {
    const isCut = entry !== "*" && !shown.effective[list].includes(entry);
    return h("li", { class: isCut && "cut", title: isCut && "The ceiling does not allow this", "data-key": entry },
      code(entry),
      h("button", { type: "button", "aria-label": `Remove ${entry}`, onclick: () => change(list, entry, false) }, "×"));
  };
  const onsubmit = submitted(async ({ entry }, form) => entry && (await change(list, entry, true)) && form.reset());
  const limit = shown.most[list];
  return h("section", { class: "card", "aria-label": name },
    h("div", {}, h("h2", {}, name), h("p", { class: "muted" }, text)),
    shown.stored[list].length ? h("ul", { class: "entries" }, shown.stored[list].map(item)) : h("p", {}, "None."),
    !limit.includes("*") && h("p", {}, badge("Fixed by the ceiling"), " At most: ", chips(limit)),
    h("form", { class: "actions", onsubmit },
      h("input", { name: "entry", "aria-label": label, placeholder: example, autocomplete: "off", spellcheck: "false", required: true }),
      h("button", {}, "Add…")),
    differences(list, shown, servers));
}

/** @param {Shown} shown @param {Server[]} servers */
function sections(shown, servers) {
  const programs = { name: "Allowed programs", text: "What a command may start. A shell line needs sh; * is any program.", label: "Program", example: "cargo" };
  const hosts = { name: "Allowed hosts", text: "What commands may reach on the network. Without a port: 80 and 443.", label: "Host", example: "*.example.com" };
  return h("div", { class: "stack" },
    h("section", { class: "card", "aria-label": "Capabilities" },
      h("div", {}, h("h2", {}, "Capabilities"), h("p", { class: "muted" }, "The agent sees only the tools that are on. All but read also need an unlock.")),
      differences("capabilities", shown, servers),
      h("ul", { class: "switches" }, shown.capabilities.map((each) => capability(each, shown)))),
    h("div", { class: "pair" }, editor("programs", programs, shown, servers), editor("hosts", hosts, shown, servers)),
    h("p", { class: "muted" }, "Changes are written to ", code(short(shown.file)), ", and its comments are kept.",
      shown.ceiling && h("span", {}, " The ceiling in ", code(shown.ceiling), " is root's, and nothing here can raise it.")));
}

/** @type {import("./page.js").View} */
export const policy = {
  title: "Policy",
  enter: load,
  poll: load,
  draw({ servers }) {
    const roots = servers.flatMap((server) => workspace(server) ?? []);
    if (scope === null) {
      scope = roots[0] ?? "";
      load();
    }
    const known = [...new Set([scope, ...roots, ...(shown.value?.workspaces ?? [])])].filter(Boolean).sort();
    /** @type {[string, string][]} */
    const choices = known.map((root) => [root, short(root)]);
    const onchange = (/** @type {string} */ root) => {
      scope = root;
      load();
    };
    return h("div", { class: "stack" },
      heading("Policy", "What the agent may do once you unlock.", field("Applies to", select([["", "Every workspace (defaults)"], ...choices], scope, { onchange }))),
      shown.draw((value) => sections(value, servers)));
  },
};
