// How a session's calls find modules.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
require("../tool_imports.js");
require("../typescript/loader.js");

// Node remembers for good that a package.json is missing, so a package that was asked for too early
// could not be installed afterwards. It is therefore not asked to look where there is nothing.
const findPath = Module._findPath;
Module._findPath = function (request, directories, ...rest) {
  const name = /^(@[^/]+\/)?[^./][^/]*/.exec(request)?.[0];
  const endings = ["", ...Object.keys(Module._extensions)];
  const hasIt = (directory) =>
    endings.some((end) => fs.existsSync(path.join(directory, name + end)));
  return findPath.call(this, request, name ? directories?.filter(hasIt) : directories, ...rest);
};

// A call imports and requires as if it were this file in the context's directory.
class MainFile {
  constructor(file) {
    const module = Object.assign(new Module(file), { filename: file });
    module._compile("exports.import = (name, how) => import(name, how)", file, "commonjs");
    const require = Object.assign(Module.createRequire(file), { main: module });
    const directory = path.dirname(file);
    this.import = Object.assign(module.exports.import, {
      meta: { url: pathToFileURL(file).href, filename: file, dirname: directory },
    });
    const exports = (module.exports = {});
    this.variables = { require, module, exports, __filename: file, __dirname: directory };
  }
}

module.exports = { MainFile };
