// Translates TypeScript to JavaScript with esbuild, one source at a time. Types are removed and not
// checked.
"use strict";

const PATH = process.env.PATH;

// These serve unless the program brings a tsconfig.json. Without them, decorators and class fields
// would mean different things in different versions of esbuild.
const DEFAULT_OPTIONS = { experimentalDecorators: true, useDefineForClassFields: false };

// Returns JavaScript that ends in its source map. If esbuild refuses the source, the error has its
// whole `report`, and the `line` that it first objects to.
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
    line: { value: line },
  });
}

module.exports = { DEFAULT_OPTIONS, translate };
