// Splits code into lines of tokens. It only colours, so it need not be a true parser.

const LONGEST_COLOURED = 100_000;

const STRING = /"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?/.source;
const WITH_BACKTICKS = `\`[^\`]*\`?|${STRING}`;
const NUMBER = /\b\d[\w.]*/.source;
const SLASH_COMMENT = /\/\/.*|\/\*[^]*?(?:\*\/|$)/.source;
// Characters that could hide code from its reader, reorder it, or pass for a space.
const HIDDEN =
  /([\0-\x08\x0b-\x1f\x7f-\xa0\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff])/;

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

const JAVASCRIPT_WORDS = `async await break case catch class const continue default do else export
  extends false finally for from function if import in instanceof let new null of return static
  switch this throw true try typeof undefined var while yield`;

const GRAMMARS = {
  python: grammar(
    "#.*",
    `"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|${STRING}`,
    `False None True and as
    assert async await break class continue def del elif else except finally for from global if
    import in is lambda nonlocal not or pass raise return try while with yield`,
  ),
  javascript: grammar(SLASH_COMMENT, WITH_BACKTICKS, JAVASCRIPT_WORDS),
  typescript: grammar(
    SLASH_COMMENT,
    WITH_BACKTICKS,
    `${JAVASCRIPT_WORDS} abstract any as boolean
    declare enum implements interface keyof namespace never number private protected public readonly
    satisfies string type unknown void`,
  ),
  bash: grammar(
    String.raw`(?<!\S)#.*`,
    STRING,
    `case do done elif else esac export fi for function
    if in local return then until while`,
  ),
  c: C_FAMILY,
  cpp: C_FAMILY,
  java: grammar(
    SLASH_COMMENT,
    `"""[^]*?(?:"""|$)|${STRING}`,
    `abstract assert boolean break byte
    case catch char class continue default do double else enum extends false final finally float for
    if implements import instanceof int interface long new null package private protected public
    record return short static super switch synchronized this throw throws true try var void while`,
  ),
  go: grammar(
    SLASH_COMMENT,
    WITH_BACKTICKS,
    `break case chan const continue default defer else
    fallthrough false for func go goto if import interface map nil package range return select
    struct switch true type var`,
  ),
  // A lone apostrophe starts a lifetime, as in &'a str.
  rust: grammar(
    SLASH_COMMENT,
    /"(?:[^"\\]|\\[^])*"?|'(?:[^'\\\n]|\\.[^'\n]{0,8})'/.source,
    `as async await break const continue crate dyn else enum false fn for if impl in let loop match
    mod move mut pub ref return self Self static struct trait true type unsafe use where while`,
  ),
  r: grammar(
    "#.*",
    STRING,
    "FALSE Inf NA NULL NaN TRUE break else for function if in next repeat while",
  ),
  ruby: grammar(
    "#.*",
    STRING,
    `and begin break case class def do else elsif end ensure false for if in module next nil not or
    rescue return self super then true unless until when while yield`,
  ),
  php: grammar(
    String.raw`#(?!\[).*|${SLASH_COMMENT}`,
    STRING,
    `array as break case catch class const continue default do echo else elseif extends false finally
    fn for foreach function if implements interface match namespace new null private protected
    public return static switch throw true try use while`,
  ),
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

/** Returns the text as tokens, with the number of each hidden character in its place. */
export function revealHidden(text, kind) {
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
