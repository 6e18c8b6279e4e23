// An analysis and its findings.
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, facts, toneOf } from "./blocks.js";

/** Shows a verdict's level in a table, and highlights it only if something was found. */
export function levelCell(analysis) {
  if (!analysis || analysis.level === "none") return h("span.faint", analysis ? "none" : "–");
  return badge(analysis.level, toneOf(analysis.action === "allow" ? "none" : analysis.action));
}

export function finding({ level, message, category, rule, source }, place) {
  const origin = [place, format.words(category), source === "rules" ? rule : source];
  return h(
    `div.finding.${toneOf(level)}`,
    badge(level),
    h("span", message),
    h("span.faint", origin.filter(Boolean).join(" · ")),
  );
}

export function findingsList(findings) {
  const placeOf = ({ file, line }) => [file, line && `line ${line}`].filter(Boolean).join(", ");
  return findings.map((each) => finding(each, placeOf(each)));
}

function modelReport({ status, model, level, error, latency_ms }) {
  if (status !== "ok") return [status, error].filter(Boolean).join(": ");
  return `${model} said ${level} in ${format.duration(latency_ms)}`;
}

export const verdictBadges = ({ level, action }) => h("span.badges", badge(level), badge(action));

export function verdictDetails(analysis) {
  return [
    h("p", analysis.reason),
    facts({
      Confidence: format.percent(analysis.confidence),
      Model: modelReport(analysis.llm),
      Took: format.duration(analysis.latency_ms) + (analysis.cached ? ", reused" : ""),
    }),
  ];
}
