// The Remote view of a Zone's member: the link, Reveal and Rotate.

import assert from "node:assert/strict";

import { hands, play, test } from "./stage.js";

await play(async (page) => {
  const { press, visit, sees } = hands(page);
  const url = async () => (await test("sh", "bulkhead-remote url")).trim();
  const first = await url();
  const credential = String(first.split("/").pop());
  /** @type {Promise<string>[]} */
  const answers = [];
  page.on("response", (response) => answers.push(response.text().catch(() => "")));

  await visit("Remote");
  await sees(/laptop.*Connected.*\/mcp\/\*+Zonelab/);
  assert.ok((await Promise.all(answers)).every((answer) => !answer.includes(credential)));
  await press("Reveal");
  await sees(first, "dialog");
  await press("Hide");
  await page.getByText(credential).waitFor({ state: "detached" });

  await press("Rotate…");
  await press("Cancel");
  assert.equal(await url(), first);
  await press("Rotate…");
  await press("Rotate");
  await sees("Rotated", "#messages");
  assert.notEqual(await url(), first);
  await press("Reveal");
  await sees(await url(), "dialog");

  await visit("Servers");
  await press("Always Unlocked…");
  await page.keyboard.type("always\n");
  await sees("Zone", "#messages .bad");
  await sees("Locked", "header");

  await visit("Remote");
  await test("end relay");
  await sees("Connecting");
});
