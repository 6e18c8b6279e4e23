// Prints "module" if the source on standard input is an ES module. It compiles the source and never
// runs it. As in newer Nodes, whatever is valid CommonJS stays CommonJS.
"use strict";

const source = require("fs").readFileSync(0, "utf8");
const MODULE_ONLY = /outside a module|Unexpected token 'export'/;

function errorOf(compile) {
  try {
    compile();
    return null;
  } catch (error) {
    return error;
  }
}

const parameters = ["exports", "require", "module", "__filename", "__dirname"];
const asCommonJs = errorOf(() => require("vm").compileFunction(source, parameters));
if (asCommonJs) {
  // A module may await at its top level, and may declare the names that CommonJS passes in.
  const AsyncFunction = (async () => {}).constructor;
  const asBody = errorOf(() => AsyncFunction(source.replace(/^#!/, "//")));
  if (!asBody || MODULE_ONLY.test(asBody.message)) console.log("module");
}
