// Code that is wholly inside one Markdown fence runs without it, and its lines count from inside.
// This repeats the service's rule for fences, so that findings are marked on the right lines.

const CODE_INDENT = 4;

function parseFence(line) {
  const [, indent, marks, label] = line.match(/^(\s*)(`{3,}(?!.*`)|~{3,})(.*)$/s) ?? [];
  return marks && { indent: indent.length, marks, hasLabel: label.trim() !== "" };
}

export function withoutFence(code) {
  const [first, ...rest] = code
    .replace(/^\s*\n/, "")
    .trimEnd()
    .split("\n");
  const opening = parseFence(first);
  if (!opening) return code;
  let depth = 0; // An inner fence that names a language opens a nested block.
  for (const [index, line] of rest.entries()) {
    const fence = parseFence(line);
    if (!fence?.marks.startsWith(opening.marks)) continue;
    if (!fence.hasLabel && index === rest.length - 1) return `${rest.slice(0, -1).join("\n")}\n`;
    if (fence.indent < opening.indent + CODE_INDENT) depth += fence.hasLabel ? 1 : -1;
    if (depth < 0) break;
  }
  return code;
}
