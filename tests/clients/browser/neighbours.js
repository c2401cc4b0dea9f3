// The same browser also visits a server on another port of 127.0.0.1, as a command would run.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";

import { hands, link, play, test } from "./stage.js";

await play(async (page) => {
  await hands(page).sees("until you unlock");
  const { origin } = new URL(link);
  assert.equal(page.url(), `${origin}/`);
  assert.equal(await page.evaluate("document.cookie"), "");
  const api = `/api/${await page.evaluate("localStorage.getItem('key')")}`;
  const status = async () => JSON.parse(await test("sh", "bulkhead status --json")).servers[0];

  /** @type {Record<string, string | undefined>} */
  const cookies = {};
  const server = createServer((request, response) => {
    cookies[String(request.url)] = request.headers.cookie;
    response.end("hello");
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const elsewhere = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
  const neighbour = await page.context().newPage();
  for (const path of ["/", "/api", "/api/"]) {
    await neighbour.goto(elsewhere + path);
    assert.ok(path in cookies && cookies[path] === undefined, path);
  }
  assert.equal(await neighbour.evaluate("localStorage.length"), 0);

  // Even if it knew the key, and the browser added the cookie, its Origin would give it away.
  const body = JSON.stringify({ ask: "unlock", server: (await status()).id, idle: "5m", hard: "5m" });
  const send = `fetch("${origin}${api}", { method: "POST", mode: "no-cors", credentials: "include", body: '${body}' }).then(() => "sent", () => "sent")`;
  await neighbour.evaluate(send);
  assert.equal((await status()).lock.state, "locked");
  await page.evaluate(send);
  assert.equal((await status()).lock.state, "unlocked");

  // A made-up key signs nobody out.
  await neighbour.goto(`${origin}/#key=0`);
  await hands(neighbour).sees("not signed in");
  await neighbour.reload();
  await hands(neighbour).sees("Locks if idle");

  const stranger = await /** @type {import("playwright-core").Browser} */ (page.context().browser()).newPage();
  assert.equal((await stranger.goto(link))?.status(), 403);
  await hands(stranger).sees("A link works only once");
  assert.deepEqual(await stranger.context().cookies(), []);
});
