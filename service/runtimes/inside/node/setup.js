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

// Starts libuv's threads now, so that they are in the allowance for Node's own, and what is left
// of limits.processes is exactly the program's.
require("fs").access("/", () => {});

// Started ahead of its program: see standby.h. Workers and forks load this too, and must not wait.
if (process.env.CORDON_STANDBY) {
  delete process.env.CORDON_STANDBY;
  void process.stdout;
  require("fs").readSync(3, Buffer.alloc(1));
  require("fs").closeSync(3);
}
