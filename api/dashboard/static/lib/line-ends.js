// A text area turns every CRLF and lone CR into LF. These functions keep the text's own line ends.

export const withLf = (text) => text.replace(/\r\n?/g, "\n");

/** Returns the index in `text` of what is at `offset` in withLf(text). */
function indexOfOffset(text, offset) {
  let index = 0;
  for (let left = offset; left > 0; left--) index += text.startsWith("\r\n", index) ? 2 : 1;
  return index;
}

/** Makes the change from withLf(text) to `edited` in `text`. New lines end as its first does. */
export function applyEdit(text, edited) {
  if (!text.includes("\r")) return edited;
  const shown = withLf(text);
  const shorter = Math.min(shown.length, edited.length);
  let [start, end] = [0, 0];
  while (start < shorter && shown[start] === edited[start]) start++;
  while (start + end < shorter && shown.at(-1 - end) === edited.at(-1 - end)) end++;

  const lineEnd = text.match(/\r?\n/)?.[0] ?? "\n";
  const pieces = [
    text.slice(0, indexOfOffset(text, start)),
    edited.slice(start, edited.length - end).replaceAll("\n", lineEnd),
    text.slice(indexOfOffset(text, shown.length - end)),
  ];
  // A lone CR and an LF that become neighbours must stay two line ends.
  const join = (head, rest) => head + (head.endsWith("\r") && rest[0] === "\n" ? "\n" : "") + rest;
  return pieces.reduce(join);
}

/** Names what the text has that a text area does not show. */
export function invisibleParts(text) {
  return [
    text.startsWith("\ufeff") && "a BOM",
    text.includes("\r\n") && "CRLF line ends",
    /\r(?!\n)/.test(text) && "a lone CR",
  ].filter(Boolean);
}

export const withoutInvisibleParts = (text) => withLf(text).replace(/^\ufeff/, "");
