// Tells the service of a call's value or its error.
"use strict";

const path = require("path");
const { inspect, types } = require("util");
const { originalPlace } = require("./cell.js");
const channel = require("./channel.js");
const { CALL } = require("./rewrite.js");

const MAX_CHARACTERS = 1 << 20;
const MAX_MESSAGE_CHARACTERS = 4 << 20; // The service shortens it for all but E2B.
const OWN_DIRECTORY = path.dirname(__dirname);

function describeFrame(frame) {
  const file = frame.getFileName();
  const place = { line: frame.getLineNumber(), column: frame.getColumnNumber() };
  if (!file || !place.line) return `${frame}`;
  const { line, column } = originalPlace(file, place);
  return `${frame}`.replace(/:\d+:\d+(?=\)?$)/, `:${line}:${column}`);
}

// Stack traces show the code as it was sent, and none of the session's own.
Error.prepareStackTrace = (error, frames) => {
  const shown = frames.filter((frame) => !frame.getFileName()?.startsWith(OWN_DIRECTORY));
  return [Error.prototype.toString.call(error), ...shown.map(describeFrame)].join("\n    at ");
};

// The program's getters and methods run while its values are described, and may throw.
function attempt(describe, fallback = undefined) {
  try {
    return describe();
  } catch {
    return fallback;
  }
}

const isPlain = (value) =>
  Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));

// JSON.stringify() would turn a Map into {} without a word, and has no limit on its work.
function jsonOf(value) {
  if (typeof value !== "object" || !value || !isPlain(value)) return undefined;
  let size = 0;
  const text = JSON.stringify(value, (key, item) => {
    size += 1 + (typeof item === "string" ? item.length : 0);
    const isLost = typeof item === "object" ? item && !isPlain(item) : typeof item === "function";
    if (isLost || size > MAX_CHARACTERS) throw new RangeError();
    return item;
  });
  return text.length > MAX_CHARACTERS ? undefined : text;
}

// `mark`, unless empty, is a media type to add.
function sendResult(value, mark) {
  const text = inspect(value, { depth: 4, maxStringLength: MAX_CHARACTERS });
  const json = attempt(() => jsonOf(value));
  const forms = ["text/plain", text.slice(0, MAX_CHARACTERS)];
  if (json) forms.push("application/json", json);
  if (mark) forms.push(mark, "");
  channel.send("result", ...forms);
}

const isError = (thrown) => types.isNativeError(thrown) || thrown instanceof Error;

// V8 quotes the code that failed, and so may quote what rewrite.js put around an `await`.
const tidy = (text, most = MAX_CHARACTERS) =>
  text.slice(0, most).replaceAll(`${CALL}.awaited(...)`, "(intermediate value)");

function describeError(thrown) {
  const text = attempt(() => (isError(thrown) ? "" : "Uncaught ") + inspect(thrown), "Uncaught");
  return `${tidy(text)}\n`;
}

// Returns the { name, line } of each frame that is in a call, innermost first.
function callsIn(thrown) {
  const stack = attempt(() => String(thrown.stack), "");
  const frames = stack.matchAll(/^ {4}at .*(<call \d+>):(\d+)/gm);
  return [...frames].map(([, name, line]) => ({ name, line: Number(line) }));
}

function summaryOf(thrown) {
  if (!isError(thrown)) return ["Error", typeof thrown === "string" ? thrown : inspect(thrown)];
  const type = thrown.name === "Error" ? thrown.constructor.name : thrown.name;
  return [String(type), String(thrown.message)];
}

// `line` serves if the stack trace does not lead through the cell.
function sendError(thrown, cell, line) {
  line = callsIn(thrown).find(({ name }) => name === cell.name)?.line ?? line;
  const excerpt = line ? `${cell.name}:${line}\n${cell.textOfLine(line)?.slice(0, 500)}\n\n` : "";
  const [type, message] = attempt(() => summaryOf(thrown), ["Error", ""]);
  const traceback = excerpt + describeError(thrown);
  channel.send("error", tidy(type), tidy(message, MAX_MESSAGE_CHARACTERS), line, traceback);
}

module.exports = { callsIn, describeError, sendError, sendResult };
