// The compile step of a TypeScript program: compile.js MAIN_FILE [ESBUILD_FLAG...]
//
// It translates the main file and all that it imports. They run as CommonJS, as under ts-node,
// unless one of them can only be an ES module.
"use strict";

const fs = require("fs");
const { createRequire } = require("module");
const path = require("path");
const vm = require("vm");
const { declaredType, hasModuleSyntax } = require("../modules.js");
const files = require("./files.js");

function importsOf(file) {
  // Without an import the translation to CommonJS needs no require(), which spares a second one.
  if (files.build.files[file]?.cjs?.includes("require(") === false) return [];
  const { dependencySpecifiers } = new vm.SourceTextModule(files.translation(file, "esm"));
  return dependencySpecifiers;
}

// Node 18 cannot require a package that is only an ES module.
function isModulePackage(name, importer) {
  try {
    return mustBeModule(createRequire(importer).resolve(name));
  } catch (error) {
    return error.code === "ERR_PACKAGE_PATH_NOT_EXPORTED";
  }
}

function mustBeModule(file) {
  if (files.isTypeScript(file)) return !files.canBeCommonJs(file);
  return /\.m?js$/.test(file) && hasModuleSyntax(fs.readFileSync(file, "utf8"));
}

function compile(main) {
  const found = new Set([main]);
  let isModule = declaredType(main) === "module";
  for (const file of found) {
    isModule ||= mustBeModule(file);
    for (const name of files.isTypeScript(file) ? importsOf(file) : []) {
      const imported = files.resolve(name, file);
      if (imported) found.add(imported);
      else isModule ||= isModulePackage(name, file);
    }
  }
  const format = isModule ? "esm" : "cjs";
  for (const file of found) if (files.isTypeScript(file)) files.translation(file, format);
  files.build.formats[main] = format;
  files.save();
}

try {
  files.build.flags = process.argv.slice(3);
  compile(path.resolve(process.argv[2]));
} catch (error) {
  process.stderr.write(error.report ?? `${error}\n`);
  process.exitCode = 1;
}
