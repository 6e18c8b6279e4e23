// Turns a call's code into the body of an async function. Its top-level declarations become
// assignments, to variables that scope.js keeps from call to call. Every line stays where it was.
"use strict";

// This is the parser of Node's own REPL, so it knows about as much syntax as V8 does.
const acorn = require("internal/deps/acorn/acorn/dist/acorn");

const PARSER_OPTIONS = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowHashBang: true,
};

// The body reaches its call by this name: see cell.js.
const CALL = "$cordon";
// A promise cannot be cancelled, so a call that was interrupted stops itself when it next resumes.
const STOP_IF_OVER = `${CALL}.isOver && await ${CALL}.forever()`;
const ASSIGNS = /^(AssignmentExpression|UpdateExpression|ForInStatement|ForOfStatement)$/;
const HAS_OWN_SCOPE = /^(Function|ArrowFunction|StaticBlock)/;

function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  const parts = pattern.properties ?? pattern.elements;
  return parts
    ? parts.flatMap(namesIn)
    : namesIn(pattern.value ?? pattern.left ?? pattern.argument);
}

class Rewriter {
  edits = [];
  declared = new Map(); // It maps a name to "var", "let" or "const".
  // These two hold names from every scope.
  used = new Set();
  assigned = new Set();
  hoisted = [];

  constructor(source) {
    this.source = source;
  }

  replace(start, end, text) {
    const lineEnds = this.source.slice(start, end).replace(/[^\r\n\u2028\u2029]/g, "");
    this.edits.push({ start, end, text: text + lineEnds });
  }

  insert(at, text) {
    this.replace(at, at, text);
  }

  surround(node, before, after, visitInside) {
    this.insert(node.start, before);
    visitInside();
    this.insert(node.end, after);
  }

  // Puts `text` at the end of a statement, and makes sure that a semicolon follows.
  close(statement, text) {
    const hasSemicolon = this.source[statement.end - 1] === ";";
    this.insert(statement.end - hasSemicolon, hasSemicolon ? text : `${text};`);
  }

  program({ body }) {
    if (this.source.startsWith("#!")) this.replace(0, 2, "//");
    const last = body.findLast((statement) => statement.type !== "EmptyStatement");
    for (const statement of body) {
      this.insert(statement.start, `${CALL}.beginStatement(${statement.start});`);
      if (statement === last && last.type === "ExpressionStatement") this.lastExpression(last);
      else this.topLevel(statement);
    }
  }

  // The value goes in an object, or else the function would await it.
  lastExpression(statement) {
    const isAssigned = statement.expression.type === "AssignmentExpression";
    this.insert(statement.start, `return { isAssigned: ${isAssigned}, value: (`);
    this.visit(statement);
    this.close(statement, ") }");
  }

  topLevel(node) {
    if (node.type === "ImportDeclaration") return this.importDeclaration(node);
    if (node.type.startsWith("Export")) return this.exportDeclaration(node);
    if (node.type === "FunctionDeclaration") return this.functionDeclaration(node);
    if (["let", "const"].includes(node.kind)) return this.variables(node, false);
    if (node.type !== "ClassDeclaration") return this.visit(node);
    this.declared.set(node.id.name, "let");
    this.surround(node, `${node.id.name} = `, ";", () => this.visit(node));
  }

  // The function loses its own binding, so that it too calls whatever the name is later given. The
  // one around it is hoisted in its place.
  functionDeclaration(node) {
    const definer = `${CALL}${this.hoisted.length}`;
    this.declared.set(node.id.name, "let");
    this.hoisted.push(`${definer}();`);
    this.surround(node, `function ${definer}() { ${node.id.name} = `, "}", () => {
      this.replace(node.id.start, node.id.end, "");
      this.visit(node);
    });
  }

  variables(node, isInLoopHead) {
    // Brackets let a pattern come first, and the zero keeps them from calling the line before.
    this.replace(node.start, node.start + node.kind.length, isInLoopHead ? "" : "0, (");
    for (const declarator of node.declarations) {
      for (const name of namesIn(declarator.id)) this.declared.set(name, node.kind);
      this.visit(declarator);
      if (!declarator.init && node.kind === "let") this.insert(declarator.end, " = void 0");
    }
    if (!isInLoopHead) this.close(node, ")");
  }

  importDeclaration(node) {
    const [names, locals] = [[], []];
    for (const { type, imported, local } of node.specifiers) {
      const unnamed = type === "ImportDefaultSpecifier" ? "default" : "*";
      names.push(imported?.name ?? imported?.value ?? unnamed);
      locals.push(local.name);
      this.declared.set(local.name, "const");
    }
    const values = `await ${CALL}.importNames(${node.source.raw}, ${JSON.stringify(names)})`;
    this.replace(node.start, node.end, `[${locals}] = ${values}; ${STOP_IF_OVER};`);
  }

  // Every variable lasts anyway, so only the declaration matters.
  exportDeclaration(node) {
    const inner = node.declaration;
    if (!inner) return this.replace(node.start, node.end, "");
    if (inner.type === "VariableDeclaration" || (inner.id && inner.type.endsWith("Declaration"))) {
      this.replace(node.start, inner.start, "");
      return this.topLevel(inner);
    }
    const [, keyword] = acorn.tokenizer(this.source.slice(node.start, inner.start), PARSER_OPTIONS);
    this.replace(node.start, node.start + keyword.end, "0, (");
    this.visit(inner);
    this.close(node, ")");
  }

  visit(node, parent = undefined, isInFunction = false) {
    isInFunction ||= HAS_OWN_SCOPE.test(node.type);
    if (node.type === "Identifier") this.used.add(node.name);
    if (ASSIGNS.test(node.type))
      for (const name of namesIn(node.left ?? node.argument)) this.assigned.add(name);
    const visitChildren = () => {
      for (const child of Object.values(node).flat())
        if (typeof child?.type === "string") this.visit(child, node, isInFunction);
    };
    if (node.type === "ImportExpression" || node.meta?.name === "import") {
      this.insert(node.start, `${CALL}.`);
      visitChildren();
    } else if (isInFunction) {
      visitChildren();
    } else if (node.kind === "var") {
      this.variables(node, node === (parent?.init ?? parent?.left));
    } else if (node.type === "AwaitExpression") {
      this.surround(node, `${CALL}.awaited(`, `, ${STOP_IF_OVER})`, visitChildren);
    } else if (node === parent?.body && (parent.await || parent.type === "CatchClause")) {
      this.surround(node, `{ ${STOP_IF_OVER};`, "}", () => this.visit(node));
    } else {
      visitChildren();
    }
  }
}

function applyEdits(source, edits) {
  let [text, done] = ["", 0];
  for (const edit of edits.sort((left, right) => left.start - right.start)) {
    text += source.slice(done, edit.start) + edit.text;
    done = edit.end;
  }
  return text + source.slice(done);
}

// Returns the position in the source of a position in the text that the edits made of it.
function positionBefore(edits, position) {
  let growth = 0;
  for (const { start, end, text } of edits) {
    if (position - growth < start) break;
    if (position - growth < start + text.length) return start;
    growth += text.length - (end - start);
  }
  return position - growth;
}

// Throws a SyntaxError that has the `pos` of the mistake.
function rewrite(source) {
  const tree = acorn.parse(source, PARSER_OPTIONS);
  const rewriter = new Rewriter(source);
  rewriter.program(tree);
  const { edits, declared, used, assigned, hoisted } = rewriter;
  const isStrict = tree.body.some(({ directive }) => directive === "use strict");
  return {
    declared,
    used,
    assigned,
    prologue: (isStrict ? '"use strict";' : "") + hoisted.join(""),
    body: applyEdits(source, edits),
    positionInSource: (position) => positionBefore(edits, position),
  };
}

module.exports = { CALL, rewrite };
