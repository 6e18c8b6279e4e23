// A session's interpreter for JavaScript and TypeScript: main.js DIRECTORY
//
// Node's event loop runs all the time, so timers and servers go on between calls. The addon wakes
// it for each call and each interrupt. A call can be stopped at any point without its `finally`
// blocks, so all that must follow it is in end().
"use strict";

const { clearAsyncIdStack } = require("internal/async_hooks");
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { setImmediate, setTimeout } = require("timers/promises");
const { isPromise } = require("util").types;
const addon = require("../../session.node");
const { Cell } = require("./cell.js");
const channel = require("./channel.js");
const { MainFile } = require("./imports.js");
const reports = require("./reports.js");
const scope = require("./scope.js");
const streams = require("./streams.js");

const EXIT_BY_SIGINT = 130;
const MAX_SETTLING_ROUNDS = 1000; // Each takes a millisecond or more.
const MAX_TOLD_NAMES = 1001; // This is one more than the service keeps, so that it can say so.
const MAX_UNTOLD_CHARACTERS = 65536;

const directory = process.argv[2];
fs.mkdirSync(directory, { recursive: true });
process.chdir(directory);
const javaScriptFile = new MainFile(path.join(directory, "main.js"));
const typeScriptFile = new MainFile(path.join(directory, "main.ts"));

let current; // This is the call that is running, if any.
let toldNames = "";
let untoldErrors = ""; // These were thrown between calls.

// A call's variables last for that call, unless it gives them other values itself.
function setVariables(variables) {
  const hidden = variables.map(([name]) => process.env[name]);
  for (const [name, value] of variables) process.env[name] = value;
  return () =>
    variables.forEach(([name, value], index) => {
      if (process.env[name] !== value) return;
      if (hidden[index] === undefined) delete process.env[name];
      else process.env[name] = hidden[index];
    });
}

function begin({ isTypeScript, code, mark, args, variables }) {
  const mainFile = isTypeScript ? typeScriptFile : javaScriptFile;
  const cell = new Cell(code, isTypeScript, mainFile);
  current = { cell, mark, restoreVariables: setVariables(variables) };
  current.hasTools = "CORDON_TOOLS" in process.env;
  if (current.hasTools) require("../tools.js").update();
  process.argv = [process.execPath, mainFile.variables.__filename, ...args];
  streams.renew();
  if (untoldErrors) process.stderr.write(`Since the last call:\n${untoldErrors}`);
  untoldErrors = "";
  run(current);
}

// A snapshot cannot carry the variables, and the service names them without having to ask.
function tellNames() {
  const names = scope.listNames().slice(0, MAX_TOLD_NAMES);
  if (names.join() !== toldNames) channel.send("names", ...names);
  toldNames = names.join();
}

function end(exitCode) {
  addon.endCall();
  const { cell, restoreVariables, hasTools } = current;
  current = process.exitCode = undefined;
  cell.isOver = true;
  cell.end();
  restoreVariables();
  if (hasTools) require("../tools.js").update();
  tellNames();
  channel.send("done", exitCode);
}

function fail(error, line) {
  reports.sendError(error, current.cell, line);
  end(1);
}

// Lets the callbacks run that are due or nearly so, since what they print later would be discarded.
async function settle(requestsBefore) {
  await setImmediate();
  if (process.getActiveResourcesInfo().includes("Timeout")) await setTimeout(1);
  for (
    let round = 0;
    round < MAX_SETTLING_ROUNDS && addon.countRequests() > requestsBefore;
    round++
  )
    await setTimeout(1);
}

async function run(call) {
  const { cell } = call;
  try {
    await null; // The program's code must not run, and be terminated, beneath the addon.
    if (cell.isOver) return;
    const requestsBefore = addon.countRequests();
    const last = await cell.run();
    // A call that ends with `main()` means to wait for it.
    const awaited = isPromise(last?.value) && !last.isAssigned;
    const value = awaited ? await last.value : last?.value;
    if (value !== undefined && !cell.isOver) {
      scope.offer("_", value);
      reports.sendResult(value, call.mark);
    }
    await settle(requestsBefore);
    if (!cell.isOver) end(Number(process.exitCode ?? 0));
  } catch (error) {
    if (!cell.isOver) fail(error, cell.runningLine);
  }
}

// Terminated code leaves behind what its `finally` blocks in Node would have cleared.
function clearAfterTermination() {
  clearAsyncIdStack();
  for (const [file, module] of Object.entries(Module._cache))
    if (!module.loaded) delete Module._cache[file];
}

// An error in a callback ends the call, as it would end a program, unless it is an earlier call's.
process.on("uncaughtException", (error) => {
  if (process.listenerCount("uncaughtException") > 1) return;
  const calls = reports.callsIn(error);
  if (!current) {
    untoldErrors = (untoldErrors + reports.describeError(error)).slice(0, MAX_UNTOLD_CHARACTERS);
  } else if (calls.length && calls.every(({ name }) => name !== current.cell.name)) {
    process.stderr.write(reports.describeError(error));
  } else {
    fail(error, 0);
  }
});

// This ends the call and not the interpreter. Like the real one, it cannot be caught.
process.exit = function exit(code = process.exitCode) {
  if (current) end(Math.trunc(code) || 0);
  clearAfterTermination();
  addon.terminate();
  for (;;);
};

// Node takes SIGINT over for a program's listener, and a timeout would then cost the variables.
for (const event of ["newListener", "removeListener"])
  process.on(event, (name) => name === "SIGINT" && addon.reclaimSigint());

function wakeUp() {
  const isInterrupted = addon.takeInterrupt();
  const message = addon.takeCall();
  if (message) begin(channel.parseCall(message));
  if (!isInterrupted || !current) return;
  clearAfterTermination();
  end(EXIT_BY_SIGINT);
}

if (!addon.listen(wakeUp)) {
  process.stderr.write("Node cannot start a thread. Raise the session's limits.processes.\n");
  process.reallyExit(1);
}
