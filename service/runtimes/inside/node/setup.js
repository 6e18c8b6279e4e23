// Loaded ahead of every JavaScript program.
"use strict";

// Node queues what a full pipe cannot take, and process.exit() would lose it. The streams are
// still made on first use, which costs milliseconds.
for (const name of ["stdout", "stderr"]) {
  const original = Object.getOwnPropertyDescriptor(process, name);
  if (!original || !original.get) continue;
  Object.defineProperty(process, name, {
    ...original,
    get() {
      const stream = original.get.call(process);
      if (stream._handle && stream._handle.setBlocking) stream._handle.setBlocking(true);
      Object.defineProperty(process, name, original);
      return stream;
    },
  });
}

const fs = require("fs");

// Starts libuv's threads now, so that they are in the allowance for Node's own, and what is left
// of limits.processes is exactly the program's.
fs.access("/", () => {});

// Started ahead of its program: see execute_ahead(). A request can set the variable too, and workers
// and forks also load this file, but none of those is the first process with a socket there.
const GATE = 3;
if (process.env.CORDON_STANDBY && process.pid === 2 && fs.fstatSync(GATE).isSocket()) {
  delete process.env.CORDON_STANDBY;
  void process.stdout;
  const startup = process.uptime();
  const isLineBuffered = Buffer.alloc(1);
  fs.readSync(GATE, isLineBuffered);
  fs.writeSync(GATE, "!"); // From here on the program may have run, so it is never started again.
  fs.closeSync(GATE);
  const uptime = process.uptime;
  const waited = uptime() - startup;
  process.uptime = () => uptime() - waited;
  if (!isLineBuffered[0]) delete process.env.CORDON_LINE_BUFFERED;
}
