// Shows a program's HTML. This is the one place where a string becomes markup, and that markup goes
// only into a frame that has no scripts, no origin, no forms and no loads.
import { h } from "../lib/dom.js";

const STYLESHEET = new URL("../styles/result-frame.css", import.meta.url).href;
// This applies on top of the page's own policy, which also bars inline styles and navigation.
const POLICY = `default-src 'none'; img-src data:; style-src ${STYLESHEET}`;
const PREAMBLE = `<!doctype html><meta http-equiv="Content-Security-Policy" content="${POLICY}">
  <meta http-equiv="x-dns-prefetch-control" content="off"><link rel="stylesheet" href="${STYLESHEET}">`;
// No policy stops these from opening a connection ahead of time, so they become inert elements.
const CONNECTING_TAGS = /<(\/?)(?=link|meta|base|i?frame|a[\s/>]|area)/gi;

const ROW_HEIGHT_PX = 27;
const MIN_HEIGHT_PX = 110;
const MAX_HEIGHT_PX = 460;

const rules = { createHTML: (html) => PREAMBLE + html.replace(CONNECTING_TAGS, "<$1inert-") };
const markup = globalThis.trustedTypes?.createPolicy("result-frame", rules) ?? rules;

/** A frame without an origin cannot be measured. Most hold a table, and the reader can resize it. */
function likelyHeight(html) {
  const rows = html.match(/<(tr|p|li|h\d)\b/gi)?.length ?? 0;
  return Math.min(MAX_HEIGHT_PX, Math.max(MIN_HEIGHT_PX, (rows + 0.5) * ROW_HEIGHT_PX));
}

export function resultFrame(html) {
  const frame = h("iframe", { sandbox: "", title: "HTML result", referrerpolicy: "no-referrer" });
  frame.srcdoc = markup.createHTML(html);
  return h("div.result-frame", { style: { height: `${likelyHeight(html)}px` } }, frame);
}
