// A 10 MB log whose first line is its only refusal.

import assert from "node:assert/strict";

import { hands, play, test } from "./stage.js";

await play(async (page) => {
  const { press, visit, sees } = hands(page);
  const rows = page.locator(".log details");
  await visit("Activity");
  await sees("The newest 200 events.");
  await test("fs_stat", { path: "fresh" });
  await sees("fresh", ".log details:first-child");
  assert.equal(await rows.count(), 200);
  await press("Show older");
  await sees("The newest 600 events.");
  await page.getByLabel("Refusals only").check();
  await sees("file-0", ".log .refused");
  assert.equal(await rows.count(), 1);
});
