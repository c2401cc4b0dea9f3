// Talks to a server through the official TypeScript SDK, and prints what it saw as JSON.
// Usage: node sdk.js CALLS-AS-JSON COMMAND [ARGUMENT...]

import process from "node:process";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [script, command, ...args] = process.argv.slice(2);
/** @type {[string, Record<string, unknown>][]} */
const calls = JSON.parse(script);

const client = new Client({ name: "test", version: "1" });
/** @type {string[]} */
const errors = [];
client.onerror = (error) => errors.push(error.message);
await client.connect(new StdioClientTransport({ command, args }));

const { tools } = await client.listTools();
const results = await Promise.all(calls.map(([name, given]) => client.callTool({ name, arguments: given })));
process.stdout.write(JSON.stringify({ server: client.getServerVersion(), tools, results, errors }));
await client.close();
