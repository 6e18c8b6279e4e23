// The global `tools`: functions that the caller of the job runs for it. The messages are described
// in exec/tool_server.h.
"use strict";

const net = require("net");
const os = require("os");

const ADDRESS = "/run/cordon/tools"; // This is TOOLS_PATH of sandbox/layout.h.
const MAX_OPEN_CALLS = 64;
const ENDIAN = os.endianness();

class ToolError extends Error {
  name = "ToolError";
}

function pack(...fields) {
  return Buffer.concat(
    fields.flatMap((field) => {
      const size = Buffer.alloc(4);
      size[`writeUInt32${ENDIAN}`](Buffer.byteLength(field));
      return [size, Buffer.from(field), Buffer.alloc(1)];
    }),
  );
}

function readAnswer(data) {
  const sizeAt = (offset) => data[`readUInt32${ENDIAN}`](offset);
  if (data.length < 4 || data.length !== sizeAt(0) + 5) {
    throw new ToolError("the job has no tools, or is being stopped");
  }
  const kindEnd = 8 + sizeAt(4);
  const text = data.toString("utf8", kindEnd + 5, data.length - 2);
  if (data.toString("utf8", 8, kindEnd) !== "ok") throw new ToolError(text);
  return JSON.parse(text);
}

// Each open call takes a descriptor, and the service would take no more of them anyway.
let openCalls = 0;
const waiting = [];

async function exchange(name, text) {
  if (openCalls < MAX_OPEN_CALLS) openCalls++;
  else await new Promise((resolve) => waiting.push(resolve));
  const chunks = [];
  await new Promise((resolve) => {
    const socket = net.connect(ADDRESS, () => {
      socket.write(pack(pack("call", name, text, openCalls > 1 ? "1" : "0")));
    });
    socket.on("data", (chunk) => chunks.push(chunk));
    // Either way, readAnswer() tells whether the whole answer has come.
    socket.on("end", () => resolve(socket.destroy())).on("error", resolve);
  });
  if (waiting.length) waiting.shift()();
  else openCalls--;
  return Buffer.concat(chunks);
}

// JSON.stringify() would quietly turn these into null, or into an empty object.
function refuseLossyValue(_key, value) {
  const isCollection = value instanceof Map || value instanceof Set;
  if (isCollection || (typeof value === "number" && !Number.isFinite(value))) {
    const what = isCollection ? `a ${value.constructor.name}` : value;
    throw new TypeError(`a tool's arguments must be JSON values, and ${what} is not one`);
  }
  return value;
}

function makeTool(name) {
  async function tool(args = {}, ...more) {
    if (typeof args !== "object" || args === null || Array.isArray(args) || more.length) {
      throw new TypeError(`tools.${name}() takes one object, which has the arguments by name`);
    }
    return readAnswer(await exchange(name, JSON.stringify(args, refuseLossyValue)));
  }
  return Object.defineProperty(tool, "name", { value: name });
}

const tools = Object.defineProperty({}, "ToolError", { value: ToolError });

// Makes the tools those that CORDON_TOOLS names. A session does this around each call with tools.
// A global of the program's own that has the same name is left as it is.
function update() {
  const names = process.env.CORDON_TOOLS?.split(",") ?? [];
  for (const name of Object.keys(tools)) delete tools[name];
  for (const name of names) tools[name] = makeTool(name);
  if (!names.length && globalThis.tools === tools) delete globalThis.tools;
  if (names.length && !("tools" in globalThis)) globalThis.tools = tools;
}

module.exports = { tools, update };
