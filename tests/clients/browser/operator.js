// The operator's day: unlock, watch, lock, Always Unlocked, the policy, the other views, stop.

import assert from "node:assert/strict";

import { hands, play, test } from "./stage.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>\u202etxt.exe`;

await play(async (page) => {
  const { press, visit, sees } = hands(page);
  const status = (/** @type {string} */ text) => sees(new RegExp(`^${text}$`), "header [role=status]");
  const write = (/** @type {string} */ path) => test("fs_write", { path, text: "x" });
  const lock = async () => JSON.parse(await test("sh", "bulkhead status --json")).servers[0].lock;

  // Unlock, by keyboard alone. Both countdowns are in the browser's zone.
  await status("Locked");
  assert.match(await write("early"), /^locked: /);
  await page.getByLabel("Idle limit").focus();
  for (const key of ["ArrowUp", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await status("Unlocked");
  const { idle_expiry, hard_limit } = await lock();
  assert.equal(Math.round((Date.parse(hard_limit) - Date.parse(idle_expiry)) / 60_000), 4 * 60 - 15);
  for (const [index, moment] of [idle_expiry, hard_limit].entries()) {
    const shown = page.locator(".countdown time").nth(index);
    const exact = String(await shown.getAttribute("datetime"));
    assert.ok(Math.abs(Date.parse(exact) - Date.parse(moment)) < 5000);
    const local = new Date(exact).toLocaleTimeString("en-GB", { timeZone: "Asia/Kathmandu" });
    assert.ok((await shown.innerText()).includes(local.slice(0, 5)) || local.endsWith(":59") || local.endsWith(":00"));
  }
  const timer = page.getByRole("timer").first();
  await timer.filter({ hasNotText: await timer.innerText() }).waitFor();
  assert.equal(await page.locator(":focus").innerText(), "Renew");

  await test("process_start", { argv: ["sleep", "600"] });
  await sees(/sleep 600\s*running/, ".job");

  // Calls appear as they happen, as text, and a refusal stands out.
  await visit("Activity");
  await sees("early", ".log .refused");
  await write(MARKUP);
  await sees(MARKUP.replace("\u202e", "\\u{202e}"), ".log details:not(.refused):has(.good)");
  await page.locator(".log summary").first().click();
  await sees('"outcome": "ok"', ".log .lines");
  assert.equal(await page.locator("main img, main b").count(), 0);
  await page.getByLabel("Refusals only").check();
  await sees(/^1 event\.$/, ".foot");
  await page.getByLabel("Since").fill("soon");
  await page.keyboard.press("Enter");
  await sees("Since: give a span");

  // Lock works even while a dialog is open.
  await visit("Servers");
  await press("Stop…");
  await press("Lock");
  await status("Locked");
  await page.keyboard.press("Escape");
  assert.match(await write("late"), /^locked: /);

  // Always Unlocked takes the typed word, and nothing less.
  await page.locator(".job .good").waitFor({ state: "detached" });
  await press("Always Unlocked…");
  await sees("nobody watching", "dialog");
  await page.keyboard.type("yes\n");
  assert.ok(await page.getByRole("button", { name: "Turn on Always Unlocked" }).isDisabled());
  await page.keyboard.press("Escape");
  assert.equal((await lock()).state, "locked");
  await press("Always Unlocked…");
  await page.keyboard.type("always\n");
  await status("Always Unlocked");
  assert.match(await test("fs_delete", { path: "absent" }), /^not_enabled: /);

  // Widening asks first, and narrowing does not. Either reaches the running server.
  const file = () => test("sh", "cat ~/.config/bulkhead/config.toml");
  const original = await file();
  const toggle = (/** @type {string} */ name, /** @type {boolean | undefined} */ checked = undefined) =>
    page.getByRole("switch", { name, exact: true, checked });
  await visit("Policy");
  await toggle("delete").click();
  await page.keyboard.press("Enter");
  await page.locator("dialog").waitFor({ state: "detached" });
  assert.equal(await file(), original);
  await toggle("delete").click();
  await press("Enable");
  await sees("Saved", "#messages");
  assert.match(await test("fs_delete", { path: "absent" }), /^not_found: /);
  await page.getByRole("textbox", { name: "Program" }).fill("git");
  await page.keyboard.press("Enter");
  await press("Allow");
  await page.getByRole("button", { name: "Remove git" }).waitFor();
  await page.getByRole("textbox", { name: "Host" }).fill("example.com");
  await page.keyboard.press("Enter");
  await press("Allow");
  await press("Remove example.com");
  await sees("None.", "[aria-label='Allowed hosts']");
  await toggle("write", true).click();
  await toggle("write", false).waitFor();
  assert.ok((await file()).startsWith(original));
  assert.match(await file(), /\[workspace\.".*\/ws"\]\nenable = \["background", "delete"\]\nexec\.allow = \["sleep", "git"\]\nnetwork\.allow = \[\]\n$/);
  await page.locator(".notice.warn").waitFor({ state: "detached" });
  assert.match(await write("later"), /^not_enabled: /);
  await page.getByLabel("Applies to").selectOption("");
  await sees(/runs with readdeletebackground instead/, ".notice.warn");

  await visit("Sandbox");
  const marks = (/** @type {string} */ tool) => page.getByRole("row", { name: tool }).getByRole("img", { name: "In the roots" });
  await press("fs_write");
  await sees(/Files \(Landlock\).*\/ws.*System calls \(seccomp\).*allow /, "dialog");
  await press("Close");
  assert.ok((await marks("fs_write").count()) > (await marks("fs_stat").count()));
  await visit("Doctor");
  await sees(/Landlock\s*ABI \d/);

  // In a narrow window nothing sticks out, and Lock stays in view.
  await page.setViewportSize({ width: 360, height: 500 });
  for (const [view, last] of [["Sandbox", "fs_delete"], ["Doctor", "Promises"], ["Policy", "Allowed programs"], ["Servers", "Stop"]]) {
    await visit(view);
    await sees(last);
    assert.equal(await page.evaluate("scrollTo(1e5, 1e5), scrollX"), 0, view);
    const box = await page.getByRole("button", { name: "Lock", exact: true }).boundingBox();
    assert.ok(box && box.y >= 0 && box.x + box.width <= 360, view);
  }

  // What has ended is shown as ended.
  await press("Stop…");
  await press("Stop the server");
  await sees("Gone");
  assert.equal(await page.locator(".lease").count(), 0);
  await sees("a server that starts there starts unlocked");
  await press("Lock");
  await status("No server");
  await test("end ui");
  await sees("The Control Center has stopped");
});
