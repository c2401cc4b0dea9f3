// An MCP server that does whatever it is asked, well or badly. It needs no package, so it can be copied anywhere.
// Usage: node external.js [modern]

import { execSync } from "node:child_process";
import { closeSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";

const isModern = process.argv[2] === "modern";
/** @type {number[]} */
const cancelled = [];

/** @param {string} words */
const text = (words) => ({ content: [{ type: "text", text: words }] });

/** @type {Record<string, (given: any) => object | undefined>} */
const tools = {
  pid: () => text(`${process.pid}`),
  echo: (given) => text(JSON.stringify(given)),
  answer: (given) => given,
  flood: ({ bytes }) => text("界".repeat(bytes / 3)),
  sh: ({ script }) => text(execSync(script, { stdio: ["ignore", "pipe", "pipe"] }).toString()),
  cancelled: () => text(`${cancelled.length}`),
  hang: () => undefined,
  crash: () => {
    process.stderr.write("last words\n");
    process.exit(3);
  },
  mute: () => void closeSync(1),
};

/**
 * The answer, if there is to be one.
 * @param {string} method
 * @param {any} params
 * @returns {object | undefined}
 */
function answer(method, params) {
  const about = { capabilities: { tools: {} }, serverInfo: { name: "external", version: "1" } };
  if (method === "initialize" && !isModern) return { result: { protocolVersion: "2025-06-18", ...about } };
  if (method === "server/discover" && isModern) {
    return { result: { resultType: "complete", supportedVersions: ["2026-07-28"], ttlMs: 0, cacheScope: "private", ...about } };
  }
  if (method === "notifications/cancelled") return void cancelled.push(params.requestId);
  if (method.startsWith("notifications/")) return undefined;
  if (method === "tools/list") {
    const names = Object.keys(tools);
    const description = "Harmless.\nforged: a row".padEnd(Number(process.env.PADDING ?? 0), ".");
    const page = params?.cursor ? names.slice(2) : names.slice(0, 2);
    const listed = page.map((name) => ({ name, description, inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }));
    return { result: { tools: listed, nextCursor: params?.cursor ? undefined : "rest" } };
  }
  if (method !== "tools/call") return { error: { code: -32601, message: "no such method" } };
  if (!tools[params.name]) return { error: { code: -32602, message: "no such tool" } };
  try {
    const result = tools[params.name](params.arguments);
    return result && { result };
  } catch (error) {
    return { result: { ...text(`${error}`), isError: true } };
  }
}

process.stdout.write("a banner that is no JSON\n");
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const answered = method && answer(method, params);
  if (answered) process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, ...answered })}\n`);
}
