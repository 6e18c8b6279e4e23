// A program, with its findings and its exception marked on their lines.
import { fill, h } from "../lib/dom.js";
import { withoutFence } from "../lib/fence.js";
import * as format from "../lib/format.js";
import { highlightLines } from "../lib/highlight.js";
import { toneOf } from "./blocks.js";
import { finding, findingsList } from "./verdict.js";

const LINES_AT_FIRST = 1000;
const LEVELS = ["none", "low", "medium", "high", "critical"];

function line(tokens, number, findings, error) {
  const worst = LEVELS.findLast((level) => findings.some((each) => each.level === level));
  const mark = error ? ".marked.bad" : findings.length ? `.marked.${toneOf(worst)}` : "";
  return h(
    `div.line${mark}`,
    { "data-line": number },
    h(
      "code",
      tokens.map(({ text, kind }) => (kind ? h(`span.${kind}`, text) : text)),
    ),
    findings.map((each) => finding(each)),
    error && h("div.finding.bad", h("span.badge.bad", error.type), h("span", error.message)),
  );
}

export function codeView(code, language, { findings = [], error = null } = {}) {
  const lines = highlightLines(withoutFence(code), language);
  const view = h("div.code", { tabindex: 0, role: "group", "aria-label": "Source" });
  const show = (count) => {
    const isOnALine = (each) => !each.file && each.line >= 1 && each.line <= count;
    const findingsAt = (number) =>
      findings.filter((each) => isOnALine(each) && each.line === number);
    const showAll = () => show(lines.length);
    fill(
      view,
      findingsList(findings.filter((each) => !isOnALine(each))),
      lines
        .slice(0, count)
        .map((tokens, index) =>
          line(tokens, index + 1, findingsAt(index + 1), error?.line === index + 1 ? error : null),
        ),
      count < lines.length &&
        h("button", { onclick: showAll }, `Show all ${format.plural(lines.length, "line")}`),
    );
  };
  show(Math.min(lines.length, LINES_AT_FIRST));
  return view;
}
