// Reads the part of YAML that openapi.yaml uses: block maps and lists, one-line scalars and flow
// collections, comments, and "|" and ">" text. Anything else is an error, never a wrong value.

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'`;
const ENTRY = new RegExp(String.raw`^(${QUOTED}|[^\s"'[{#](?:(?! #).)*?):(?: +(.*))?$`);
const FLOW_TOKEN = new RegExp(
  String.raw`\s*(${QUOTED}|[[\]{},]|:(?=\s)|#.*|(?:(?!:\s|\s#)[^[\]{},])+)`,
  "gy",
);
const CONSTANTS = new Map([
  ["null", null],
  ["~", null],
  ["true", true],
  ["false", false],
]);

const indentOf = (line) => line.search(/\S/);
const isBlank = (line) => /^\s*(#|$)/.test(line);
const isListItem = (line) => /^\s*-( |$)/.test(line);

function scalar(text) {
  if (text.startsWith('"')) return JSON.parse(text);
  if (text.startsWith("'")) return text.slice(1, -1).replaceAll("''", "'");
  if (/^[&*!|>]/.test(text)) throw new Error(`cannot read ${text}`);
  if (CONSTANTS.has(text)) return CONSTANTS.get(text);
  return /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text;
}

/** Takes one value from the front of `tokens`. */
function flowValue(tokens) {
  const first = tokens.shift();
  if (first === undefined) throw new Error("a bracket is not closed on its line");
  if (first !== "[" && first !== "{") return scalar(first);
  const items = [];
  while (tokens[0] !== (first === "[" ? "]" : "}")) {
    const item = flowValue(tokens);
    if (first === "{" && tokens.shift() !== ":") throw new Error("expected a colon");
    items.push(first === "{" ? [item, flowValue(tokens)] : item);
    if (tokens[0] === ",") tokens.shift();
  }
  tokens.shift();
  return first === "{" ? Object.fromEntries(items) : items;
}

function lineValue(text) {
  if (!/^["'[{]/.test(text)) return scalar(text.replace(/\s+#.*/, "").trim());
  return flowValue([...text.matchAll(FLOW_TOKEN)].map(([, token]) => token.trim()));
}

class Reader {
  constructor(text) {
    this.lines = text.split(/\r?\n/);
    this.at = 0;
  }

  /** The next line that holds something, or "" at the end. */
  peek() {
    while (this.at < this.lines.length && isBlank(this.lines[this.at])) this.at++;
    return this.lines[this.at] ?? "";
  }

  /** The value that begins on the next line, if that is indented more than its parent. */
  block(parentIndent) {
    const line = this.peek();
    const indent = indentOf(line);
    if (indent <= parentIndent) return null;
    if (isListItem(line)) return this.list(indent);
    if (ENTRY.test(line.trim())) return this.map(indent);
    this.at++;
    return this.value(line.trim(), parentIndent);
  }

  list(indent) {
    const items = [];
    while (indentOf(this.peek()) === indent && isListItem(this.peek())) {
      this.lines[this.at] = this.peek().replace("-", " "); // the rest is a block like any other
      items.push(this.block(indent));
    }
    return items;
  }

  map(indent) {
    const entries = [];
    while (indentOf(this.peek()) === indent) {
      const [, key, rest = ""] = this.peek().trim().match(ENTRY) ?? [];
      if (key === undefined || isListItem(this.peek())) throw new Error("expected a key");
      this.at++;
      entries.push([scalar(key), isBlank(rest) ? this.block(indent) : this.value(rest, indent)]);
    }
    return Object.fromEntries(entries);
  }

  value(text, parentIndent) {
    if (!/^[|>]-?$/.test(text)) return lineValue(text);
    const lines = [];
    for (; this.at < this.lines.length; this.at++) {
      const line = this.lines[this.at];
      if (line.trim() && indentOf(line) <= parentIndent) break;
      lines.push(line);
    }
    const margin = indentOf(lines.find((line) => line.trim()) ?? "");
    const literal = lines
      .map((line) => line.slice(margin))
      .join("\n")
      .trimEnd();
    const folded = literal.replace(/\n(\n*)/g, (_, blankLines) => blankLines || " ");
    return (text[0] === "|" ? literal : folded) + (text.endsWith("-") ? "" : "\n");
  }
}

export function parseYaml(text) {
  const reader = new Reader(text);
  try {
    const value = reader.block(-1);
    if (reader.peek()) throw new Error("unexpected indentation");
    return value;
  } catch (error) {
    throw new Error(`YAML, near line ${reader.at + 1}: ${error.message}`);
  }
}
