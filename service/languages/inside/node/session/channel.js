// The interpreter's end of the channel to the service. The format is in exec/channel.h.
"use strict";

const { writeAll } = require("./streams.js");

const SOCKET = 3;
const LENGTH_BYTES = 4;

function fieldOf(bytes) {
  const length = Buffer.from(Uint32Array.of(bytes.length).buffer);
  return Buffer.concat([length, bytes, Buffer.alloc(1)]);
}

function send(kind, ...fields) {
  const encoded = [kind, 0, ...fields].map((field) => fieldOf(Buffer.from(String(field))));
  writeAll(SOCKET, fieldOf(Buffer.concat(encoded)));
}

function parseCall(message) {
  const fields = [];
  for (let at = 0; at < message.length;) {
    const start = at + LENGTH_BYTES;
    const [length] = new Uint32Array(Uint8Array.from(message.subarray(at, start)).buffer);
    fields.push(message.toString("utf8", start, start + length));
    at = start + length + 1;
  }
  const [kind, , code, mark, count, ...rest] = fields;
  const variables = rest.slice(count).map((assignment) => assignment.split(/=(.*)/s, 2));
  return { isTypeScript: kind === "typescript", code, mark, args: rest.slice(0, count), variables };
}

module.exports = { parseCall, send };
