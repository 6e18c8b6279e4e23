// Lets a program that has tools also require or import "tools", which is the same as the global.
"use strict";

const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const { addHooks, isImport } = require("./modules.js");

const FILE = path.join(__dirname, "tools_module.js");

// A package that depends on another of that name still gets it.
const meansTools = (specifier, importer) =>
  specifier === "tools" && process.env.CORDON_TOOLS && !importer?.includes("/node_modules/");

// An ES module's names are fixed, and a session's tools are not, so each set has a module of its
// own. A tool may have the name of a keyword, which only an export can have too.
function moduleUrl() {
  const names = process.env.CORDON_TOOLS.split(",").filter((name) => name !== "default");
  const exports = ["ToolError", ...names].map(
    (name) => `const $${name} = tools.${name}; export { $${name} as ${name} };`,
  );
  const source = `import tools from "${pathToFileURL(FILE)}"; export default tools;`;
  return `data:text/javascript,${encodeURIComponent(source + exports.join(""))}`;
}

const resolveFilename = Module._resolveFilename;
Module._resolveFilename = function (request, parent, ...rest) {
  if (meansTools(request, parent?.filename)) return FILE;
  return resolveFilename.call(this, request, parent, ...rest);
};

addHooks({
  resolve(specifier, context, next) {
    const isOurs = isImport(context) && meansTools(specifier, context.parentURL);
    return isOurs ? { url: moduleUrl(), shortCircuit: true } : next(specifier, context);
  },
});
