// What the stories share: a browser, and the way to the test that started them.
// Usage: node STORY.js CHROMIUM LINK FILE-THAT-OPENS-IT

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

export const [executablePath, link, file] = process.argv.slice(2);

const input = createInterface({ input: process.stdin });
const answers = input[Symbol.asyncIterator]();

/** Has the test act as the user ("sh", "end ui") or as the agent. @param {string} what @param {unknown} given @returns {Promise<string>} */
export async function test(what, given = {}) {
  process.stdout.write(`${JSON.stringify([what, given])}\n`);
  return JSON.parse((await answers.next()).value);
}

/**
 * Plays a story, which fails too on any script error, breach of the content policy or request to elsewhere.
 * @param {(page: import("playwright-core").Page) => Promise<void>} story
 */
export async function play(story) {
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args, timeout: 120_000 });
  /** @type {string[]} */
  const faults = [];
  const page = await (await browser.newContext({ timezoneId: "Asia/Kathmandu", locale: "en-GB" })).newPage();
  page.context().setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => !["", new URL(link).host].includes(new URL(request.url()).host) && faults.push(request.url()));
  try {
    await page.goto(pathToFileURL(file).href, { waitUntil: "commit" });
    await page.getByRole("navigation").waitFor();
    await story(page);
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
    input.close();
  }
}

/** Shorthands for what a user does on `page`. @param {import("playwright-core").Page} page */
export function hands(page) {
  return {
    /** @param {string} name */
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
    /** @param {string} name */
    visit: (name) => page.getByRole("link", { name }).click(),
    /** @param {string | RegExp} hasText @param {string} within */
    sees: (hasText, within = "main") => page.locator(within).filter({ hasText }).first().waitFor(),
  };
}
