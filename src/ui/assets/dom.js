// Builds and updates the page. Every string becomes a text node: nothing here parses markup.

/** @typedef {Node | string | false | null | undefined} Child */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onsubmit"]);

/** Spells out the characters that could hide or reorder a name. @param {string} text */
export function visible(text) {
  const spell = (/** @type {string} */ found) => `\\u{${found.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
}

/**
 * An element. A child that is left out keeps its place, so that `morph` can pair the others.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: Event) => unknown)>} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().map((child) => (typeof child === "string" ? visible(child) : child || "")));
  return element;
}

/**
 * Makes `old` look like `fresh` in place, so that the focus, the selection and typed text survive.
 * Elements with different `data-key`s are never taken for one another.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
export function morph(old, fresh) {
  if (old === fresh) return;
  if (old instanceof Text && fresh instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const areElements = old instanceof HTMLElement && fresh instanceof HTMLElement;
  if (!areElements || old.tagName !== fresh.tagName || old.dataset.key !== fresh.dataset.key) {
    return old.replaceWith(fresh);
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) Object.assign(old, { [name]: fresh[name] });
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  olds.slice(freshes.length).forEach((child) => child.remove());
  freshes.forEach((child, index) => (olds[index] ? morph(olds[index], child) : old.append(child)));
}

/** Text whose line breaks are meant. @param {string} text */
export function lines(text) {
  return h("div", { class: "lines" }, text.split("\n").map((line) => h("div", {}, line)));
}

/** @param {string} text @param {string} tone */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {string[]} items @param {string} none */
export function chips(items, none = "none") {
  return items.length ? h("span", { class: "chips" }, items.map(code)) : h("span", { class: "muted" }, none);
}

/** @param {string} text @param {(event: Event) => unknown} onclick @param {string} kind */
export const button = (text, onclick, kind = "") => h("button", { type: "button", class: kind, onclick }, text);

/** @param {string} tone @param {Child[]} children */
export const notice = (tone, ...children) => h("div", { class: `notice ${tone}` }, children);

/** @param {string} title @param {Child[]} text */
export const empty = (title, ...text) => h("div", { class: "card empty" }, h("h2", {}, title), h("p", {}, text));

/** @param {string} title @param {string} text @param {Child} control */
export function heading(title, text, control = null) {
  return h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, text)), control);
}

/** @param {string} label @param {Node} control */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** @param {[string, Child | Child[]][]} rows */
export function facts(rows) {
  return h("dl", {}, rows.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/**
 * @param {[string, string][]} choices each a value and its label
 * @param {string} chosen
 * @param {{ name?: string, onchange?: (value: string) => unknown }} options
 */
export function select(choices, chosen, { name, onchange }) {
  const changed = (/** @type {Event} */ event) => onchange?.(/** @type {HTMLSelectElement} */ (event.target).value);
  const options = choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { name, onchange: changed, "data-key": JSON.stringify(choices) }, options);
}

/**
 * A handler for a form's submission.
 * @param {(values: Record<string, string>, form: HTMLFormElement) => unknown} handle
 */
export function submitted(handle) {
  return (/** @type {Event} */ event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    handle(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()])), form);
  };
}

/**
 * Opens a dialog over the view. It is not modal, since Lock must stay within reach.
 * @param {string} title @param {Child[]} body @param {string} kind
 */
export function dialog(title, body, kind = "") {
  const element = h("dialog", { class: kind, "aria-label": title }, h("h2", {}, title), body);
  const [opener, main, open] = [document.activeElement, document.getElementsByTagName("main")[0], new AbortController()];
  addEventListener("keydown", (event) => event.key === "Escape" && element.close(), { signal: open.signal });
  addEventListener("hashchange", () => element.close(), { signal: open.signal });
  element.addEventListener("close", () => {
    open.abort();
    element.remove();
    main.inert = document.querySelector("dialog") !== null;
    if (opener instanceof HTMLElement) opener.focus();
  });
  document.querySelector("dialog")?.close();
  document.body.append(element);
  element.show();
  main.inert = true;
  return element;
}

/**
 * Whether the user agrees. The focus starts away from the button that does.
 * @param {{ title: string, body: Child[], action: string, typed?: string }} question
 * @returns {Promise<boolean>}
 */
export function confirm({ title, body, action, typed }) {
  const agree = h("button", { class: "danger", disabled: Boolean(typed) }, action);
  const input = h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  input.oninput = () => (agree.disabled = input.value.trim() !== typed);
  const form = h("form", { onsubmit: submitted(() => asking.close("yes")) },
    body,
    typed && field(`Type “${typed}” to accept that risk`, input),
    h("div", { class: "actions end" }, button("Cancel", () => asking.close()), agree));
  const asking = dialog(title, [form]);
  return new Promise((resolve) => asking.addEventListener("close", () => resolve(asking.returnValue === "yes")));
}
