// Finds a program's TypeScript files, and keeps their translations. The compile step saves what it
// has translated, so a run starts esbuild only for a file that the program names at run time.
"use strict";

const fs = require("fs");
const path = require("path");
const { translate } = require("./esbuild.js");

const BUILD_FILE = "/tmp/.typescript.json";
const TSCONFIG = path.resolve("tsconfig.json");
const EXTENSIONS = [".ts", ".tsx", ".mts", ".cts"];
const COMMONJS_NAMES = ["require", "module", "exports", "__filename", "__dirname"];

const readIfThere = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined);

// `flags` are the request's compile_args, and `formats` says how each main file is to be run.
const build = JSON.parse(readIfThere(BUILD_FILE) ?? '{"flags": [], "formats": {}, "files": {}}');

const isTypeScript = (file) => EXTENSIONS.includes(path.extname(file));

// Returns the file that a relative import means to TypeScript, which lets it leave out the
// extension or name the .js file that tsc would write.
function resolve(specifier, importer) {
  if (!/^(\.\.?(\/|$)|\/)/.test(specifier)) return undefined;
  const base = path.resolve(path.dirname(importer), specifier);
  const endings = [".ts", ".tsx", ".js", ".json", "/index.ts", "/index.tsx", "/index.js"];
  const candidates = [
    base,
    base.replace(/\.([cm]?)js$/, ".$1ts"),
    base.replace(/\.jsx?$/, ".tsx"),
    ...endings.map((ending) => base + ending),
  ];
  const found = candidates.find((file) => fs.existsSync(file) && fs.statSync(file).isFile());
  return found && fs.realpathSync(found);
}

// An expression that gives an ES module the names of CommonJS. loader.js defines the function.
const commonJsScope = (file) =>
  `globalThis[Symbol.for("cordon.commonjs")](${JSON.stringify(file)})`;

function flagsFor(file, format) {
  if (format === "cjs") return ["--format=cjs", "--log-override:empty-import-meta=error"];
  // A definition leaves alone a name that the file declares itself.
  const defines = COMMONJS_NAMES.map((name) => `--define:${name}=__commonjs.${name}`);
  return ["--format=esm", `--banner=const __commonjs = ${commonJsScope(file)};`, ...defines];
}

// `format` is "cjs" or "esm".
function translation(file, format) {
  const source = fs.readFileSync(file, "utf8");
  if (build.files[file]?.source !== source) build.files[file] = { source };
  const flags = [...build.flags, "--platform=node", ...flagsFor(file, format)];
  return (build.files[file][format] ??= translate(source, file, flags, readIfThere(TSCONFIG)));
}

// A file cannot be if it awaits at its top level or uses import.meta.
function canBeCommonJs(file) {
  try {
    translation(file, "cjs");
    return true;
  } catch (error) {
    if (error instanceof SyntaxError) return false;
    throw error;
  }
}

function save() {
  fs.writeFileSync(BUILD_FILE, JSON.stringify(build));
}

module.exports = {
  EXTENSIONS,
  build,
  canBeCommonJs,
  commonJsScope,
  isTypeScript,
  resolve,
  save,
  translation,
};
