// What `bulkhead doctor` finds on this machine.

import { badge, code, h, heading, lines, notice } from "./dom.js";
import { Loaded, counted, subject, subjectChooser } from "./page.js";

/**
 * @typedef {{ checks: { name: string, found: string, fix: string | null }[],
 *   promises: { promise: string, kept_by: string }[] }} Diagnosis
 */

/** @type {Loaded<Diagnosis>} */
const diagnosis = new Loaded();

const load = () => diagnosis.load("doctor", { server: subject() });

/** @param {Diagnosis} diagnosis */
function findings({ checks, promises }) {
  const shortfalls = checks.filter((check) => check.fix).length;
  return h("div", { class: "stack" },
    shortfalls ? notice("bad", `${counted(shortfalls, "shortfall")}; each is shown with its fix.`) : notice("good", "This machine has all that Bulkhead needs."),
    h("section", { class: "card" },
      h("h2", {}, "Findings"),
      h("ul", { class: "findings" }, checks.map(({ name, found, fix }) =>
        h("li", {}, h("span", {}, fix ? badge("fails", "bad") : badge("ok", "good")), h("strong", {}, name),
          h("div", {}, lines(found), fix && h("p", { class: "risk" }, `Fix: ${fix}`)))))),
    h("section", { class: "card" },
      h("div", {}, h("h2", {}, "Promises, and what keeps them here"), h("p", { class: "muted" }, code("bulkhead selftest"), " puts the kernel's part to the test.")),
      promises.length === 0 && notice("bad", "No promise can be kept here, so no call would run."),
      h("ul", { class: "promises" }, promises.map(({ promise, kept_by }) => h("li", {}, h("span", {}, promise), h("span", { class: "muted" }, kept_by))))));
}

/** @type {import("./page.js").View} */
export const doctor = {
  title: "Doctor",
  enter: load,
  draw: (state) => h("div", { class: "stack" },
    heading("Doctor", "What this machine supports, found by trying.", subjectChooser(state, load)),
    diagnosis.draw(findings)),
};
