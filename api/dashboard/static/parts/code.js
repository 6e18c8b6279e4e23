// A program, with its findings and its exception marked on their lines.
import { fill, h } from "../lib/dom.js";
import { withoutFence } from "../lib/fence.js";
import * as format from "../lib/format.js";
import { highlightLines, revealHidden } from "../lib/highlight.js";
import { toneOf } from "./blocks.js";
import { finding, findingsList } from "./verdict.js";

const LINES_AT_FIRST = 1000;
const LEVELS = ["none", "low", "medium", "high", "critical"];

const withoutBom = (code) => code.replace(/^\ufeff/, "");

const tokenView = ({ text, kind }) => (kind ? h(`span.${kind}`, text) : text);

/** Shows a file's name, or other short text of a program's, so that it cannot pass for another. */
export const revealed = (text) => h("bdi", revealHidden(text).map(tokenView));

function errorView({ type, message, hint }) {
  const label = h("span.badge.bad", type === "compile_error" ? format.words(type) : type);
  return h("div.finding.bad", label, h("span", message), hint && h("span.soft", hint));
}

function line(tokens, number, findings, error) {
  const worst = LEVELS.findLast((level) => findings.some((each) => each.level === level));
  const mark = error ? ".marked.bad" : findings.length ? `.marked.${toneOf(worst)}` : "";
  return h(
    `div.line${mark}`,
    { "data-line": number },
    h("code", tokens.map(tokenView)),
    findings.map((each) => finding(each)),
    error && errorView(error),
  );
}

export function codeView(code, language, { findings = [], error = null } = {}) {
  const lines = highlightLines(withoutBom(withoutFence(withoutBom(code))), language);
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
  show(Math.min(lines.length, Math.max(LINES_AT_FIRST, error?.line ?? 0)));
  // The view scrolls, and the line that failed should be in sight once it is on the page.
  const failed = error && view.querySelector(`[data-line="${error.line}"]`);
  if (failed) {
    const observer = new ResizeObserver(() => {
      view.scrollTop = failed.offsetTop - view.clientHeight / 2;
      if (view.clientHeight) observer.disconnect();
    });
    observer.observe(view);
  }
  return view;
}
