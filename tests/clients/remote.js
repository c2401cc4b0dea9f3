// The official TypeScript SDK's client for a URL, driven by JSON-RPC lines on standard input.
// Usage: node remote.js URL [BEARER]

import process from "node:process";
import { createInterface } from "node:readline";
import { URL } from "node:url";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, bearer] = process.argv.slice(2);
const requestInit = bearer ? { headers: { authorization: `Bearer ${bearer}` } } : {};
const client = new Client({ name: "test", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

/** @param {object} message */
const say = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);
/** @type {Map<number, AbortController>} */
const calls = new Map();

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "notifications/cancelled") {
    calls.get(params.requestId)?.abort();
    continue;
  }
  const call = new globalThis.AbortController();
  calls.set(id, call);
  const options = { signal: call.signal, onprogress: () => say({ progress: id }) };
  const asked = method === "tools/list" ? client.listTools() : client.callTool(params, undefined, options);
  asked.then(
    (result) => say({ id, result }),
    (error) => say({ id, error: { code: error.code, message: error.message } }),
  );
}
await client.close();
