// A small internet: web servers, a name server, a mail greeting and a company's proxy. Each thing that
// one of them hears is a line in FOLDER/heard.log. It ends with its standard input.
// Usage, in a new network namespace: node island.js FOLDER

import assert from "node:assert";
import { Buffer } from "node:buffer";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFileSync, createReadStream, readFileSync, statSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { networkInterfaces } from "node:os";
import process from "node:process";
import { text } from "node:stream/consumers";
import { URL } from "node:url";

assert.deepStrictEqual(Object.keys(networkInterfaces()), ["lo"], "it must have no network to reach");
const folder = process.argv[2];

/** @param {string} line */
function note(line) {
  appendFileSync(`${folder}/heard.log`, `${line}\n`);
}

/** @type {http.RequestListener} */
async function serve(request, response) {
  const { method, url = "", headers } = request;
  note(`web ${headers.host} ${url}`);
  if (url.endsWith("/echo")) {
    response.end(JSON.stringify({ method, url, headers, body: await text(request) }));
    return;
  }
  const file = `${folder}/www${new URL(url, "http://host").pathname.replace(/\/$/, "/index.html")}`;
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    response.writeHead(404).end();
    return;
  }
  response.setHeader("content-type", file.endsWith(".html") ? "text/html" : "application/octet-stream");
  createReadStream(file).pipe(response);
}

/**
 * Names under example.org have an IPv4 address, and no other name has any.
 * @param {Buffer} query
 * @param {boolean} byUdp
 * @returns {Buffer}
 */
function resolve(query, byUdp) {
  const labels = [];
  let at = 12;
  for (; query[at] > 0; at += query[at] + 1) labels.push(query.subarray(at + 1, at + 1 + query[at]).toString());
  const name = labels.join(".");
  note(`dns ${name}`);
  const [exists, isCut] = [name.endsWith(".example.org"), byUdp && labels[0] === "long"];
  const hasAnswer = exists && !isCut && query.readUInt16BE(at + 1) === 1;
  const [near, far] = [[10, 9, 9, 9], [192, 0, 2, 1]];
  const known = labels[0] === "mixed" ? [near, far] : [labels[0] === "inside" ? near : far];
  const addresses = hasAnswer ? known : [];
  const head = [query[0], query[1], isCut ? 0x83 : 0x81, exists ? 0x80 : 0x83, 0, 1, 0, addresses.length, 0, 0, 0, 0];
  const answer = addresses.flatMap((address) => [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, ...address]);
  return Buffer.from([...head, ...query.subarray(12, at + 5), ...answer]);
}

const dns = createSocket("udp4").on("message", (query, from) => {
  const reply = resolve(query, true);
  if (!query.includes("silent")) dns.send(reply, from.port, from.address);
});
const dnsByTcp = net.createServer((socket) =>
  socket.once("data", (query) => {
    const reply = resolve(query.subarray(2), false);
    socket.end(Buffer.from([0, reply.length, ...reply]));
  }),
);

// It knows every name, as a company's proxy knows those that the machines behind it do not.
const company = http.createServer((request, response) => {
  note(`company ${request.url} ${request.headers["proxy-authorization"]}`);
  serve(request, response);
});
company.on("connect", (request, client) => {
  note(`company ${request.url} ${request.headers["proxy-authorization"]}`);
  client.write("HTTP/1.1 200 OK\r\n\r\n");
  client.pipe(net.connect(443, "192.0.2.1")).pipe(client);
});

const keys = { key: readFileSync(`${folder}/key.pem`), cert: readFileSync(`${folder}/cert.pem`) };
const servers = [
  dns.bind(53, "127.0.0.1"),
  dnsByTcp.listen(53, "127.0.0.1"),
  company.listen(3128, "127.0.0.1"),
  net.createServer((socket) => socket.write("220 greeting\n", () => socket.pipe(socket))).listen(2525),
  ...[80, 8080, 61740].map((port) => http.createServer(serve).listen(port)),
  ...[443, 8443].map((port) => https.createServer(keys, serve).listen(port)),
];
await Promise.all(servers.map((server) => once(server, "listening")));
// Refused clients go away rudely.
process.on("uncaughtException", (error) => note(`error ${error.message}`));
process.stdout.write("ready\n");
process.stdin.resume().on("end", () => process.exit());
