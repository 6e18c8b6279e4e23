// Translates TypeScript to JavaScript with esbuild, one source at a time. Types are removed and not
// checked.
"use strict";

const { SourceMap } = require("module");

const PATH = process.env.PATH;

// These serve unless the program brings a tsconfig.json. Without them, decorators and class fields
// would mean different things in different versions of esbuild.
const DEFAULT_OPTIONS = { experimentalDecorators: true, useDefineForClassFields: false };

// Returns JavaScript that ends in its source map. If esbuild refuses the source, the error has its
// whole `report`.
function translate(source, name, flags, tsconfig = { compilerOptions: DEFAULT_OPTIONS }) {
  const args = [
    `--loader=${name.endsWith(".tsx") ? "tsx" : "ts"}`,
    `--sourcefile=${name}`,
    `--target=node${process.versions.node}`,
    `--tsconfig-raw=${typeof tsconfig === "string" ? tsconfig : JSON.stringify(tsconfig)}`,
    "--sourcemap=inline",
    "--charset=utf8",
    "--log-level=error",
    "--color=false",
    ...flags,
  ];
  const { error, status, signal, stdout, stderr } = require("child_process").spawnSync(
    "esbuild",
    args,
    { input: source, encoding: "utf8", maxBuffer: Infinity, env: { PATH, GOMAXPROCS: "1" } },
  );
  if (status === 0) return stdout;
  const message = /\[ERROR\] (.*)/.exec(stderr)?.[1];
  if (!message) throw new Error(`esbuild failed: ${stderr || signal || error?.message}`);
  const line = Number(/^ +\S.*:(\d+):\d+:$/m.exec(stderr)?.[1] ?? 0);
  throw Object.defineProperties(new SyntaxError(message), {
    stack: { value: `SyntaxError: ${message}\n    at ${name}:${line}` },
    report: { value: stderr },
  });
}

// A session's call keeps the imports that it does not use, since a later call may. Versions of
// esbuild know one or the other of these options.
function translateCall(source, name) {
  const kept = { preserveValueImports: true, verbatimModuleSyntax: true };
  return translate(source, name, [], { compilerOptions: { ...DEFAULT_OPTIONS, ...kept } });
}

function sourceMapOf(translation) {
  const encoded = translation.slice(translation.lastIndexOf(",") + 1);
  return new SourceMap(JSON.parse(Buffer.from(encoded, "base64")));
}

module.exports = { sourceMapOf, translate, translateCall };
