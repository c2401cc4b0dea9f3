// The frame around the views: the session, the polling, the navigation and the Lock button.

import { activity } from "./activity.js";
import { doctor } from "./doctor.js";
import { badge, button, code, empty, h, morph } from "./dom.js";
import { Refusal, act, ask, page } from "./page.js";
import { policy } from "./policy.js";
import { remote } from "./remote.js";
import { sandbox } from "./sandbox.js";
import { noteChanges, servers } from "./servers.js";

const POLL_MS = 1000;

/** @type {Record<string, import("./page.js").View>} */
const VIEWS = { servers, activity, policy, sandbox, doctor, remote };

/** Why there is no state. @type {"starting" | "no session" | "stopped"} */
let trouble = "starting";
let turn = 0;

const current = () => (Object.hasOwn(VIEWS, location.hash.slice(1)) ? VIEWS[location.hash.slice(1)] : servers);

/** The most open state of any server, and its tone. @returns {[string, string]} */
function summary() {
  if (!page.state) return ["Not connected", ""];
  const { servers, silent, always } = page.state;
  const count = (/** @type {string} */ state) => servers.filter((server) => server.lock.state === state).length;
  if (count("always_unlocked") || always.length) return ["Always Unlocked", "bad"];
  if (count("unlocked")) return [servers.length > 1 ? `${count("unlocked")} of ${servers.length} unlocked` : "Unlocked", "warn"];
  if (silent.length) return ["Not answering", "warn"];
  return servers.length ? ["Locked", "good"] : ["No server", ""];
}

function header() {
  const link = (/** @type {[string, import("./page.js").View]} */ [name, view]) =>
    h("a", { href: `#${name}`, "aria-current": view === current() && "page" }, view.title);
  const lock = button("Lock", () => act("lock", {}, "Every server is locked."), "primary lock");
  lock.title = "Lock every server, end its commands, and turn Always Unlocked off";
  return h("header", {},
    h("div", { class: "brand" }, h("img", { src: "/icon.svg", alt: "" }), "Bulkhead"),
    page.state && h("nav", { "aria-label": "Views" }, Object.entries(VIEWS).map(link)),
    h("div", { class: "actions" }, h("span", { role: "status" }, badge(...summary())), page.state && lock));
}

function content() {
  if (page.state) return current().draw(page.state);
  if (trouble === "starting") return h("div");
  const [title, text] = trouble === "stopped"
    ? ["The Control Center has stopped", "The servers run on without it. Run "]
    : ["This browser is not signed in", "A link works only once, and only for a few minutes. Run "];
  return empty(title, text, code("bulkhead ui"), " for a new link, or ", code("bulkhead lock"), " to lock every server.");
}

page.redraw = () => {
  const [top, main] = ["header", "main"].map((tag) => document.getElementsByTagName(tag)[0]);
  document.title = `${summary()[0]} · Bulkhead`;
  morph(top, header());
  const fresh = content();
  fresh.dataset.key = page.state ? current().title : trouble;
  if (main.firstChild) morph(main.firstChild, fresh);
  else main.append(fresh);
};

page.refresh = async () => {
  const [mine, before] = [++turn, page.state];
  const answer = await ask("state").catch((error) => error);
  if (mine !== turn) return;
  if (answer instanceof Error) {
    page.state = null;
    trouble = answer instanceof Refusal ? "no session" : "stopped";
  } else {
    page.state = answer;
    noteChanges(answer);
    if (!before) current().enter?.();
  }
  page.redraw();
};

// The key arrives in the address, and is kept only once it has worked: any site can send the browser here.
const offered = new URLSearchParams(location.hash.slice(1)).get("key");
if (offered || location.pathname !== "/") history.replaceState(null, "", "/");
page.key = offered ?? localStorage.getItem("key") ?? "";
await page.refresh();
if (page.state) localStorage.setItem("key", page.key);

addEventListener("hashchange", () => {
  current().enter?.();
  page.redraw();
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", page.refresh);

/** @param {() => unknown} step */
async function repeat(step) {
  while (page.state || trouble !== "no session") {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    await step();
  }
}

// Apart, so that a slow view cannot hold up the state.
repeat(page.refresh);
repeat(() => page.state && current().poll?.());
