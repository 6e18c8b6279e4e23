// Shows a program's Markdown. It is built from elements and text, so HTML in it stays text. A link
// shows its address and leads nowhere, and only an image that is in the text itself is drawn.
import { h } from "../lib/dom.js";

const MAX_DEPTH = 8;
// Every repeat is bounded, so that text with many marks that never close cannot hang the page.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /!\[(?<alt>[^[\]]{0,200})\]\((?<image>data:image\/[\w+]{1,10};base64,[\w+/=]+)\)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<address>[^\s()]{0,2000})(?: "[^"]{0,200}")?\)/,
    /(?<bold>\*\*|\b__)(?<strong>\S.{0,500}?)\k<bold>/,
    /~~(?<del>\S.{0,500}?)~~/,
    /\*(?<em>[^\s*][^*]{0,500})(?<!\s)\*/,
    /\b_(?<underscored>[^\s_][^_]{0,500})_\b/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gs",
);

function span({ escaped, code, alt, image, label, address, strong, del, em, underscored }, depth) {
  const inner = (text) => inline(text, depth + 1);
  if (escaped) return escaped;
  if (code) return h("code", code);
  if (image) return h("img.picture", { src: image, alt });
  if (label !== undefined) return [inner(label), h("span.faint", ` (${address})`)];
  if (strong) return h("strong", inner(strong));
  return del ? h("del", inner(del)) : h("em", inner(em ?? underscored));
}

function inline(text, depth = 0) {
  const nodes = [];
  let end = 0;
  for (const match of depth < MAX_DEPTH ? text.matchAll(INLINE) : []) {
    nodes.push(text.slice(end, match.index), span(match.groups, depth));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

const FENCE = /^ {0,3}(`{3,}|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: ?\1){2,}$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:[-*+]|(\d{1,9})[.)]) /;
const startsBlock = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((mark) => mark.test(line));

/** Hands out the lines of a text, from the first. */
class Lines {
  #rest;

  constructor(lines) {
    this.#rest = lines.toReversed();
  }

  peek = (ahead = 0) => this.#rest.at(-1 - ahead);
  take = () => this.#rest.pop();

  takeWhile(test) {
    const taken = [];
    while (this.#rest.length && test(this.peek())) taken.push(this.take());
    return taken;
  }
}

function fencedCode(lines) {
  const [, marks] = lines.take().match(FENCE);
  const code = lines.takeWhile((line) => !line.trimStart().startsWith(marks));
  lines.take();
  return h("pre.value", { tabindex: 0 }, code.join("\n"));
}

function list(lines, depth) {
  const [, start] = lines.peek().match(ITEM);
  const items = [];
  const isItem = (line = "") => ITEM.test(line) && !line.match(ITEM)[1] === !start;
  while (isItem(lines.peek())) {
    const first = lines.take();
    const [{ length: width }] = first.match(ITEM);
    const indentation = new RegExp(`^ {2,${width}}`);
    const rest = lines.takeWhile((line) => !line || indentation.test(line));
    const contents = [first.slice(width), ...rest.map((line) => line.replace(indentation, ""))];
    items.push(h("li", blocks(contents, depth + 1)));
  }
  return h(start ? "ol" : "ul", { start }, items);
}

function table(lines) {
  const row = (line, tag) => {
    const cells = line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
    return h(
      "tr",
      cells.map((cell) => h(tag, inline(cell.trim()))),
    );
  };
  const head = row(lines.take(), "th");
  lines.take();
  const rows = lines.takeWhile((line) => line.includes("|")).map((line) => row(line, "td"));
  return h("table", h("thead", head), h("tbody", rows));
}

const isTableRule = (line = "") =>
  line.includes("|") && line.includes("-") && !/[^ |:-]/.test(line);

function block(lines, depth) {
  const first = lines.peek();
  if (FENCE.test(first)) return fencedCode(lines);
  if (RULE.test(first)) return lines.take() && h("hr");
  if (HEADING.test(first)) {
    const [, marks, title] = lines.take().match(HEADING);
    // The page and its cards have the first two levels.
    return h(`h${Math.min(marks.length + 2, 6)}`, inline(title));
  }
  if (depth < MAX_DEPTH && ITEM.test(first)) return list(lines, depth);
  if (depth < MAX_DEPTH && QUOTE.test(first)) {
    const quoted = lines
      .takeWhile((line) => QUOTE.test(line))
      .map((line) => line.replace(QUOTE, ""));
    return h("blockquote", blocks(quoted, depth + 1));
  }
  if (first.includes("|") && isTableRule(lines.peek(1))) return table(lines);
  const goesOn = (line) => line && !startsBlock(line) && !isTableRule(lines.peek(1));
  return h("p", inline([lines.take(), ...lines.takeWhile(goesOn)].join("\n")));
}

function blocks(texts, depth) {
  const lines = new Lines(texts);
  const nodes = [];
  while (lines.peek() !== undefined) {
    if (lines.peek()) nodes.push(block(lines, depth));
    else lines.take();
  }
  return nodes;
}

export function markdown(text) {
  const lines = text.replace(/^\ufeff/, "").split(/\r\n?|\n/);
  return h(
    "div.markdown",
    { tabindex: 0 },
    blocks(
      lines.map((line) => line.trimEnd()),
      0,
    ),
  );
}
