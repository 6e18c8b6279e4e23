// Node loads this before every program.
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

require("./deletions.js");
require("./modules.js").detectModules();

// A prestarted Node waits here for its program: see execute_ahead(). A request can set the variable
// too, and workers and forks also load this file, but none of those is the sandbox's first program
// with a socket as descriptor 3.
const START_SOCKET = 3;
const MAX_START_BYTES = 1 << 17; // No variable is longer.
const isWorker = process.chdir.disabled; // This is quicker to ask than worker_threads.
if (isWorker) {
  require("./clocks.js");
} else if (
  process.env.CORDON_PRESTARTED &&
  process.pid === 2 &&
  fs.fstatSync(START_SOCKET).isSocket()
) {
  delete process.env.CORDON_PRESTARTED;
  void process.stdout;
  const packet = Buffer.allocUnsafeSlow(MAX_START_BYTES);
  let size = 0;
  require("./clocks.js").stopDuring(() => (size = fs.readSync(START_SOCKET, packet)));
  // Once it has this answer, the service never gives the program to another Node.
  fs.writeSync(START_SOCKET, "!");
  fs.closeSync(START_SOCKET);
  if (!packet[0]) delete process.env.CORDON_LINE_BUFFERED;
  if (size > 1) process.env.CORDON_TOOLS = packet.toString("latin1", 1, size);
}

if (process.env.CORDON_TOOLS) {
  require("./tool_imports.js");
  require("./tools.js").update();
}
