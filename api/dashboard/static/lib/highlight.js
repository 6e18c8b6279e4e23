// Splits code into lines of tokens. It only colours, so it need not be a true parser.

const LONGEST_COLOURED = 100_000;

const STRING = /"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?/.source;
const NUMBER = /\b\d[\w.]*/.source;
const SLASH_COMMENT = /\/\/.*|\/\*[^]*?(?:\*\/|$)/.source;
// Characters that could hide code from its reader, or reorder it.
const HIDDEN = /([\0-\x08\x0b-\x1f\x7f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069])/;

function grammar(comment, string, keywords) {
  const keyword = String.raw`\b(?:${keywords.trim().split(/\s+/).join("|")})\b`;
  const kinds = Object.entries({ comment, string, number: NUMBER, keyword });
  return new RegExp(kinds.map(([kind, pattern]) => `(?<${kind}>${pattern})`).join("|"), "g");
}

const C_FAMILY = grammar(
  SLASH_COMMENT,
  STRING,
  `auto bool break case catch char class const continue
  default define do double else enum false float for goto if include int long namespace new return
  sizeof static struct switch template throw true try typedef unsigned using void while`,
);

const GRAMMARS = {
  python: grammar(
    "#.*",
    `"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|${STRING}`,
    `False None True and as
    assert async await break class continue def del elif else except finally for from global if
    import in is lambda nonlocal not or pass raise return try while with yield`,
  ),
  javascript: grammar(
    SLASH_COMMENT,
    `\`[^\`]*\`?|${STRING}`,
    `async await break case catch class
    const continue else export false finally for from function if import in let new null of return
    switch this throw true try typeof undefined var while yield`,
  ),
  bash: grammar(
    String.raw`(?<!\S)#.*`,
    STRING,
    `case do done elif else esac export fi for function
    if in local return then until while`,
  ),
  c: C_FAMILY,
  cpp: C_FAMILY,
};

function* tokens(code, language) {
  const pattern = code.length <= LONGEST_COLOURED && GRAMMARS[language];
  let end = 0;
  for (const match of pattern ? code.matchAll(pattern) : []) {
    yield { text: code.slice(end, match.index) };
    yield { text: match[0], kind: Object.keys(match.groups).find((kind) => match.groups[kind]) };
    end = match.index + match[0].length;
  }
  yield { text: code.slice(end) };
}

function revealHidden(text, kind) {
  return text.split(HIDDEN).map((piece, index) => {
    if (index % 2 === 0) return { text: piece, kind };
    const digits = piece.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
    return { text: `U+${digits}`, kind: "hidden" };
  });
}

/** Returns an array of {text, kind} for each line. Plain text has no kind. */
export function highlightLines(code, language) {
  const lineEnd = language === "python" ? /\r\n?/g : /\r\n/g;
  const lines = [[]];
  for (const { text, kind } of tokens(code.replace(lineEnd, "\n").replace(/\n$/, ""), language)) {
    text.split("\n").forEach((part, index) => {
      if (index) lines.push([]);
      for (const token of revealHidden(part, kind)) if (token.text) lines.at(-1).push(token);
    });
  }
  return lines;
}
