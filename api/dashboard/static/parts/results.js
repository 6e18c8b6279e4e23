// A job's rich results. Each starts in the richest of its forms that can be shown safely.
import { fromBase64 } from "../lib/bytes.js";
import { fill, h, saveAs } from "../lib/dom.js";
import { parseExact } from "../lib/exact-json.js";
import * as format from "../lib/format.js";
import { markdown } from "./markdown.js";
import { resultFrame } from "./result-frame.js";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"];
const LONGEST_SHOWN = 200_000;
const MOST_DRAWN_UNASKED = 2_000_000;

/** Each is [its label, the extension of a file of it], from the richest form to the plainest. */
const FORMS = {
  "image/png": ["PNG", "png"],
  "image/jpeg": ["JPEG", "jpg"],
  "image/gif": ["GIF", "gif"],
  "image/webp": ["WebP", "webp"],
  "image/svg+xml": ["SVG", "svg"],
  "text/html": ["HTML", "html"],
  "text/markdown": ["Markdown", "md"],
  "application/json": ["JSON", "json"],
  "text/latex": ["LaTeX", "tex"],
  "application/pdf": ["PDF", "pdf"],
  "application/javascript": ["JavaScript", "js"],
  "text/plain": ["Text", "txt"],
};

const isJson = (type) => /[/+]json$/.test(type);
const describe = (type) => FORMS[type] ?? [type, isJson(type) ? "json" : "txt"];
const isBase64 = (type) => /^image\/(?!.*\+xml$)|^application\/pdf$/.test(type);

export function textBlock(text) {
  const note = `The first ${format.plural(LONGEST_SHOWN, "character")} are shown.`;
  return [
    h("pre.value", { tabindex: 0 }, text.slice(0, LONGEST_SHOWN)),
    text.length > LONGEST_SHOWN && h("p.faint", note),
  ];
}

function indented(json) {
  try {
    const isShort = json.length <= 80;
    return isShort || json.length > LONGEST_SHOWN
      ? json
      : JSON.stringify(parseExact(json), null, 2);
  } catch {
    return json; // A program may call anything JSON.
  }
}

function imageUrl(type, content) {
  if (isBase64(type)) return `data:${type};base64,${content}`;
  // Unlike a page, an image needs the namespace.
  const named = /\sxmlns\s*=/.test(content)
    ? content
    : content.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"');
  return `data:${type},${encodeURIComponent(named)}`;
}

function formView(result, type) {
  const content = result[type];
  if (IMAGE_TYPES.includes(type)) {
    const alt = result["text/plain"]?.slice(0, 200) ?? "An image";
    return h("img.picture", { src: imageUrl(type, content), alt });
  }
  if (isBase64(type)) {
    return h(
      "p.soft",
      `${describe(type)[0]}, ${format.size(atob(content).length)}. Save it to open it.`,
    );
  }
  if (type === "text/html") {
    const note = "Its scripts do not run here. Save it to see what they draw.";
    return [resultFrame(content), /<script/i.test(content) && h("p.faint", note)];
  }
  if (type === "text/markdown" && content.length <= LONGEST_SHOWN) return markdown(content);
  return textBlock(isJson(type) ? indented(content) : content);
}

function save(result, type) {
  const content = isBase64(type) ? fromBase64(result[type]) : result[type];
  saveAs(`result.${describe(type)[1]}`, content);
}

function typesOf(result) {
  const known = Object.keys(FORMS).filter((type) => type in result);
  return [...new Set([...known, ...Object.keys(result)])];
}

function resultView(result) {
  const types = typesOf(result);
  const body = h("div.form");
  let shown;
  const show = (type) => {
    shown = type;
    fill(body, formView(result, type));
    choices.forEach((button, index) => (button.ariaPressed = types[index] === type));
  };
  const choice = (type) =>
    h("button.quiet", { title: type, onclick: () => show(type) }, describe(type)[0]);
  const choices = types.map(choice);
  show(types[0]);
  const saver = h(
    "button.quiet",
    { "aria-label": "Save this result", onclick: () => save(result, shown) },
    "Save",
  );
  return h("div.result", body, h("div.toolbar", types.length > 1 && choices, saver));
}

const drawnSize = (result) => {
  const [type] = typesOf(result);
  return isBase64(type) ? 0 : result[type].length;
};

/**
 * Returns a function that shows each of one job's results. Past a total size they wait to be asked
 * for, because a hundred large tables would freeze the page.
 */
export function resultViewer() {
  let room = MOST_DRAWN_UNASKED;
  return (result) => {
    const size = drawnSize(result);
    if (size <= room) {
      room -= size;
      return resultView(result);
    }
    const onclick = () => button.replaceWith(resultView(result));
    const button = h("button", { onclick }, `Show a result of ${format.plural(size, "character")}`);
    return button;
  };
}
