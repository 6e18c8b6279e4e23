// The code of one call: how it is compiled, what it runs with, and where its lines are.
"use strict";

const Module = require("module");
const vm = require("vm");
const esbuild = require("../typescript/esbuild.js");
const { CALL, rewrite } = require("./rewrite.js");
const scope = require("./scope.js");

const LINE_END = /\r\n|[\r\n\u2028\u2029]/g;

// Lines and columns count from 1.
function placeAt(text, position) {
  const lines = text.slice(0, position).split(LINE_END);
  return { line: lines.length, column: lines.at(-1).length + 1 };
}

function positionAt(text, { line, column }) {
  const end = [...text.matchAll(LINE_END)][line - 2];
  return (end ? end.index + end[0].length : 0) + column - 1;
}

function throughSourceMap(map, place) {
  const entry = map?.findEntry(place.line - 1, place.column - 1);
  if (entry?.originalLine === undefined) return place;
  return { line: entry.originalLine + 1, column: entry.originalColumn + 1 };
}

const cells = new Map();

class Cell {
  isOver = false;
  end = () => {};
  #position = 0; // This is where the top-level statement that is running starts.
  #javaScript;
  #rewritten;
  #sourceMap;

  constructor(source, isTypeScript, mainFile) {
    this.name = `<call ${cells.size + 1}>`;
    this.source = source.replace(/^\uFEFF/, "");
    this.isTypeScript = isTypeScript;
    this.import = mainFile.import;
    this.variables = mainFile.variables;
    cells.set(this.name, this);
  }

  // Gives { value, isAssigned } if the code ends with an expression.
  run() {
    this.#translate();
    const { prologue, body } = this.#rewritten;
    const shadows = scope.shadowsFor(this.#rewritten);
    const names = [...shadows.keys()];
    const accessors = `() => ({${names}}), (all) => ({${names}} = all)`;
    const text = `return [${accessors}, async () => {${prologue}\n${body}\n}]`;
    const [read, write, main] = this.#compile(text, [CALL, ...names])(this, ...shadows.values());
    if (shadows.size) scope.addCopies(read, write);
    for (const [name, value] of Object.entries(this.variables)) scope.offer(name, value);
    this.end = scope.declareAll(this.#rewritten);
    return main();
  }

  // As in Node's REPL, code in braces is an object if it can be one, and otherwise a block.
  #translate() {
    if (/^\s*\{/.test(this.source) && this.source.trimEnd().endsWith("}")) {
      try {
        return this.#translateText(`(${this.source})`);
      } catch {}
    }
    this.#translateText(this.source);
  }

  #translateText(text) {
    this.#javaScript = this.isTypeScript ? esbuild.translateCall(text, this.name) : text;
    if (this.isTypeScript) this.#sourceMap = esbuild.sourceMapOf(this.#javaScript);
    try {
      this.#rewritten = rewrite(this.#javaScript);
    } catch (error) {
      if (error.pos === undefined) throw error;
      const message = error.message.replace(/ \(\d+:\d+\)$/, "");
      throw this.#syntaxError(message, this.#placeInSource(error.pos));
    }
  }

  #compile(text, parameters) {
    try {
      return vm.compileFunction(text, parameters, { filename: this.name, lineOffset: -1 });
    } catch (error) {
      const line = Number(/^.*:(\d+)/.exec(error.stack)?.[1] ?? 1);
      throw this.#syntaxError(error.message, this.placeOfFrame({ line, column: 1 }));
    }
  }

  #syntaxError(message, { line, column }) {
    const stack = `SyntaxError: ${message}\n    at ${this.name}:${line}:${column}`;
    return Object.defineProperty(new SyntaxError(message), "stack", { value: stack });
  }

  #placeInSource(position) {
    return throughSourceMap(this.#sourceMap, placeAt(this.#javaScript, position));
  }

  placeOfFrame(place) {
    const { body, positionInSource } = this.#rewritten;
    return this.#placeInSource(positionInSource(positionAt(body, place)));
  }

  get runningLine() {
    return this.#rewritten ? this.#placeInSource(this.#position).line : 0;
  }

  textOfLine(line) {
    return this.source.split(LINE_END)[line - 1];
  }

  // The rewritten code calls the rest.

  beginStatement(position) {
    this.#position = position;
    scope.shareShadows();
  }

  awaited(value) {
    return value;
  }

  forever() {
    return new Promise(() => {});
  }

  async importNames(specifier, names) {
    const exported = specifier.endsWith(".json")
      ? { default: this.variables.require(specifier) }
      : await this.import(specifier);
    return names.map((name) => {
      if (name === "*") return exported;
      // Node finds only some of the names that a CommonJS module exports.
      const holder = name in exported ? exported : Object(exported.default);
      // In TypeScript the name may be a type's, of which nothing is left.
      if (name in holder || this.isTypeScript) return holder[name];
      throw new SyntaxError(`The module '${specifier}' has no export named '${name}'`);
    });
  }
}

// Returns where a place in a stack trace is in the code as it was written.
function originalPlace(file, place) {
  if (cells.has(file)) return cells.get(file).placeOfFrame(place);
  return throughSourceMap(Module.findSourceMap(file), place);
}

module.exports = { Cell, originalPlace };
