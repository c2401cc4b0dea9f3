// Runs Claude Code against a Messages endpoint on loopback whose answers come from the test.
// Each request leaves as a line on stdout, and a line on stdin is the one content block that answers it.
// Usage, in a new network namespace: node model.js UID GID CLAUDE [ARGUMENT...]

import assert from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import process from "node:process";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

/** @typedef {{type: "text", text: string} | {type: "tool_use", id: string, name: string, input: object}} Block */

/**
 * One streamed message that holds one block.
 * @param {Block} block
 * @param {number} turn
 * @returns {string}
 */
function stream(block, turn) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: `msg_${turn}`, type: "message", role: "assistant", model: "scripted", content: [], usage };
  const [start, delta, stop_reason] =
    block.type === "text"
      ? [{ ...block, text: "" }, { type: "text_delta", text: block.text }, "end_turn"]
      : [{ ...block, input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }, "tool_use"];
  const events = [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: start },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
}

assert.deepStrictEqual(Object.keys(networkInterfaces()), ["lo"], "Claude Code must have no network to reach");

const input = createInterface({ input: process.stdin });
const answers = input[Symbol.asyncIterator]();
let turns = 0;

const endpoint = createServer(async (request, response) => {
  if (request.method !== "POST" || request.url?.split("?")[0] !== "/v1/messages") {
    response.writeHead(404).end();
    return;
  }
  process.stdout.write(`${JSON.stringify({ request: await json(request) })}\n`);
  const answer = await answers.next();
  if (!answer.done) {
    response.writeHead(200, { "content-type": "text/event-stream" }).end(stream(JSON.parse(answer.value), ++turns));
  }
});
await once(endpoint.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (endpoint.address());

const [uid, gid, program, ...args] = process.argv.slice(2);
const claude = spawn(program, args, {
  uid: Number(uid),
  gid: Number(gid),
  stdio: ["ignore", "pipe", "inherit"],
  env: {
    HOME: process.env.HOME,
    PATH: "/usr/local/bin:/usr/bin:/bin",
    // Or it leaves a folder for this user in /tmp.
    CLAUDE_CODE_TMPDIR: process.env.HOME,
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${port}`,
    ANTHROPIC_API_KEY: "placeholder",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    ENABLE_TOOL_SEARCH: "false",
  },
});
// A test that fails half way must leave nothing running.
input.on("close", () => claude.kill());

let printed = "";
claude.stdout.setEncoding("utf8").on("data", (text) => (printed += text));
const [code] = await once(claude, "close");
process.stdout.write(`${JSON.stringify({ code, printed })}\n`, () => process.exit());
