// Has a recursive delete judged when it is called. Node would otherwise show nothing of it before it
// deletes the first file. The shim takes the question below for the act: see shim_acts.c.
"use strict";

const fs = require("fs");
const { existsSync } = fs;

function announce(tree, options) {
  if (!options?.recursive) return;
  const path = tree instanceof URL ? tree.pathname : Buffer.isBuffer(tree) ? String(tree) : tree;
  if (typeof path === "string" && path) existsSync(`/run/cordon/deleting:${path}`);
}

// A proxy keeps the function's name, length and properties.
function watch(owner, name) {
  owner[name] = new Proxy(owner[name], {
    apply(remove, self, given) {
      announce(...given);
      return Reflect.apply(remove, self, given);
    },
  });
}

for (const name of ["rm", "rmSync", "rmdir", "rmdirSync"]) watch(fs, name);

// The functions that return promises take over a millisecond to load, which only their users pay.
const promises = Object.getOwnPropertyDescriptor(fs, "promises");
let areWatched = false;
function watchPromises() {
  const functions = promises.get.call(fs);
  if (!areWatched) for (const name of ["rm", "rmdir"]) watch(functions, name);
  areWatched = true;
  return functions;
}
Object.defineProperty(fs, "promises", { ...promises, get: watchPromises });
require("./modules.js").beforeMainFile((file) => {
  if (file.startsWith("/run/cordon/") || fs.readFileSync(file).includes("fs/promises"))
    watchPromises();
});
