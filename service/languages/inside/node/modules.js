// Decides with V8's parser whether a file is an ES module, and gives one way to add hooks to the
// loader of ES modules. Node 18 never looks at a file's syntax, and later ones overlook an `await`
// in some places, such as a template string.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { fileURLToPath } = require("url");
const vm = require("vm");

const COMMONJS_PARAMETERS = ["exports", "require", "module", "__filename", "__dirname"];
const MODULE_ONLY = /outside a module|Unexpected token 'export'/;

function errorOf(compile) {
  try {
    compile();
    return null;
  } catch (error) {
    return error;
  }
}

// Whatever is valid CommonJS stays CommonJS. The source is compiled, and never run.
function hasModuleSyntax(source) {
  if (!errorOf(() => vm.compileFunction(source, COMMONJS_PARAMETERS))) return false;
  // A module may await at its top level, and may declare the names that CommonJS passes in.
  const AsyncFunction = (async () => {}).constructor;
  const asBody = errorOf(() => AsyncFunction(source.replace(/^\uFEFF?#!/, "//")));
  return !asBody || MODULE_ONLY.test(asBody.message);
}

// The "type" in the nearest package.json.
function declaredType(file) {
  const directory = path.dirname(file);
  if (directory === file || path.basename(directory) === "node_modules") return undefined;
  const manifest = path.join(directory, "package.json");
  return fs.existsSync(manifest) ? require(manifest).type : declaredType(directory);
}

function isUndeclaredModule(file) {
  return (
    [".js", ""].includes(path.extname(file)) &&
    hasModuleSyntax(fs.readFileSync(file, "utf8")) &&
    !["module", "commonjs"].includes(declaredType(file))
  );
}

// Until module.registerHooks(), Node's public hooks need a thread and a second start-up. Those
// versions are started with --expose-internals instead: see node.c.
const usesInternals = !Module.registerHooks && process.execArgv.includes("--expose-internals");

// Node 20 sets up its loader of ES modules only for a program that needs it, which saves a tenth of
// its start-up.
function beforeLoader(prepare) {
  const loader = require("internal/modules/esm/loader");
  const original = loader.getOrInitializeCascadedLoader;
  if (!original) return prepare();
  loader.getOrInitializeCascadedLoader = () => {
    loader.getOrInitializeCascadedLoader = original;
    prepare();
    return original();
  };
}

function wrapInternal(name, member, hook) {
  const internal = require(`internal/modules/esm/${name}`);
  const next = internal[member];
  if (hook) internal[member] = (subject, context) => hook(subject, context, next);
}

// Takes synchronous `resolve` and `load` hooks, as module.registerHooks() does. What `load` gets
// from the next hook may be a promise.
function addHooks({ resolve, load }) {
  if (!usesInternals) return Module.registerHooks?.({ resolve, load });
  beforeLoader(() => {
    wrapInternal("resolve", "defaultResolve", resolve);
    wrapInternal("load", "defaultLoad", load);
  });
}

// Newer Nodes ask these hooks about require() too.
const isImport = ({ conditions }) => ![...(conditions ?? [])].includes("require");

// Node gives its main file to the loader of ES modules whenever there is something to --import.
function importMainFile() {
  require("internal/options").getOptionValue("--import")?.push("node:process");
}

function fileOf(url) {
  return url.startsWith("file:") ? fileURLToPath(url) : "";
}

// Calls `inspect` with the main file just before Node runs it. A worker learns its file only after
// this one is loaded, and a getter leaves no frame in the program's stack traces.
function beforeMainFile(inspect) {
  const before = Object.getOwnPropertyDescriptor(Module, "runMain");
  Object.defineProperty(Module, "runMain", {
    configurable: true,
    enumerable: true,
    set(value) {
      Object.defineProperty(Module, "runMain", { value, writable: true });
    },
    get() {
      Object.defineProperty(Module, "runMain", before);
      const file = Module._findPath(path.resolve(process.argv[1] ?? ""), null, true);
      if (file) inspect(file);
      return Module.runMain;
    },
  });
}

function loadByItsSyntax(url, context, next) {
  const file = context.format === "module" ? "" : fileOf(url);
  const isModule = file && isUndeclaredModule(file);
  return next(url, isModule ? { ...context, format: "module" } : context);
}

function detectModules() {
  if (usesInternals) {
    Module.builtinModules = Module.builtinModules.filter((name) => !name.startsWith("internal/"));
    addHooks({ load: loadByItsSyntax });
  }
  beforeMainFile((file) => {
    if (!isUndeclaredModule(file)) return;
    // Public hooks also slow down require(), so a CommonJS program does without them.
    if (usesInternals) importMainFile();
    else addHooks({ load: loadByItsSyntax });
  });
}

module.exports = {
  addHooks,
  beforeMainFile,
  declaredType,
  detectModules,
  fileOf,
  hasModuleSyntax,
  importMainFile,
  isImport,
  isUndeclaredModule,
  usesInternals,
};
