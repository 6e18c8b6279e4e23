// Node's clocks count from its start. A prestarted one leaves out the time that it waited, so that
// a program which reads them gets its own running time.
"use strict";

const { performance, PerformanceEntry } = require("perf_hooks");
const workers = require("worker_threads");

const KEY = "cordon.waited";
let waitedMs = workers.getEnvironmentData(KEY) ?? 0;

// Replaces a method or a getter with `change(original, receiver, args)`, wherever it is inherited
// from.
function wrap(object, name, change) {
  while (object && !Object.getOwnPropertyDescriptor(object, name))
    object = Object.getPrototypeOf(object);
  const descriptor = object && Object.getOwnPropertyDescriptor(object, name);
  const part = descriptor?.get ? "get" : "value";
  if (typeof descriptor?.[part] !== "function" || !descriptor.configurable) return;
  const original = descriptor[part];
  descriptor[part] = function (...args) {
    return change(original, this, args);
  };
  Object.defineProperty(descriptor[part], "name", { value: original.name });
  Object.defineProperty(object, name, descriptor);
}

const earlier = (original, receiver) => original.call(receiver) - waitedMs;

function leaveOutWait() {
  wrap(process, "uptime", (original) => original() - waitedMs / 1000);
  wrap(performance, "now", earlier);
  wrap(performance, "timeOrigin", (original, receiver) => original.call(receiver) + waitedMs);
  wrap(Event.prototype, "timeStamp", earlier);
  wrap(performance.nodeTiming, "duration", earlier);
  wrap(performance.nodeTiming, "loopStart", (...call) => Math.max(earlier(...call), -1));

  // A program can give these two its own times, so they get the present from the same clock.
  wrap(performance, "mark", (original, receiver, args) => {
    if (args.length && args[1]?.startTime === undefined)
      args[1] = { ...args[1], startTime: performance.now() };
    return original.apply(receiver, args);
  });
  wrap(performance, "measure", (original, receiver, args) => {
    const options = typeof args[1] === "string" ? { start: args[1] } : { ...args[1] };
    const hasEnd = [args[2], options.end, options.duration].some((end) => end !== undefined);
    if (args.length && !hasEnd) args[1] = { ...options, end: performance.now() };
    return original.apply(receiver, args);
  });
  wrap(PerformanceEntry.prototype, "startTime", (original, entry) =>
    ["mark", "measure"].includes(entry.entryType) ? original.call(entry) : earlier(original, entry),
  );
}

// Runs `wait` with the clocks stopped, for this thread and for the workers that it starts later.
exports.stopDuring = (wait) => {
  leaveOutWait();
  const start = performance.now();
  wait();
  waitedMs = performance.now() - start;
  workers.setEnvironmentData(KEY, waitedMs);
};

if (waitedMs) leaveOutWait();
