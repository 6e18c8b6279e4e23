// Lets Node require and import TypeScript files. Each keeps its own name, so __dirname, workers and
// stack traces are as they would be for JavaScript.
"use strict";

const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const modules = require("../modules.js");
const files = require("./files.js");

process.setSourceMapsEnabled(true);

let mainFile;
const runsAsModule = (file) =>
  file in files.build.formats ? files.build.formats[file] === "esm" : !files.canBeCommonJs(file);

modules.beforeMainFile((file) => {
  mainFile = file;
  if (modules.usesInternals && files.isTypeScript(file) && runsAsModule(file))
    modules.importMainFile();
});

// CommonJS

for (const extension of files.EXTENSIONS) {
  Module._extensions[extension] = (module, file) => {
    // Given that format for its main file, a newer Node hands it to the loader of ES modules.
    if (module.id === "." && runsAsModule(file)) module._compile("", file, "module");
    else module._compile(files.translation(file, "cjs"), file, "commonjs");
  };
}

const resolveFilename = Module._resolveFilename;
Module._resolveFilename = function (request, parent, ...rest) {
  const importer = parent?.filename ?? "";
  const found = files.isTypeScript(importer) && files.resolve(request, importer);
  return resolveFilename.call(this, found || request, parent, ...rest);
};

// ES modules

globalThis[Symbol.for("cordon.commonjs")] = (file) => {
  const module = Object.assign(new Module(file), { filename: file });
  const require = Module.createRequire(file);
  if (file === mainFile) require.main = module;
  return {
    require,
    module,
    exports: module.exports,
    __filename: file,
    __dirname: path.dirname(file),
  };
};

// TypeScript imports JSON without an attribute. This query marks such an import.
const AS_REQUIRED = "?required";

function sourceOf(url) {
  const file = modules.fileOf(url);
  if (!url.endsWith(AS_REQUIRED)) {
    const source = files.translation(file, "esm");
    if (file === mainFile || modules.hasModuleSyntax(source)) return source;
  }
  return `export default ${files.commonJsScope(file)}.require(${JSON.stringify(file)});`;
}

modules.addHooks({
  resolve(specifier, context, next) {
    const importer = modules.fileOf(context.parentURL ?? "");
    const found =
      modules.isImport(context) &&
      files.isTypeScript(importer) &&
      files.resolve(specifier, importer);
    if (!found) return next(specifier, context);
    const url = pathToFileURL(found).href;
    if (!found.endsWith(".json") || context.importAttributes?.type) return next(url, context);
    return { url: url + AS_REQUIRED, shortCircuit: true };
  },
  load(url, context, next) {
    const isOurs = url.endsWith(AS_REQUIRED) || files.isTypeScript(modules.fileOf(url));
    if (!isOurs || !modules.isImport(context)) return next(url, context);
    return { format: "module", source: sourceOf(url), responseURL: url, shortCircuit: true };
  },
});
