// What a program made: its two streams, its rich results and its files.
import { encodePath, urlWithToken } from "../lib/api.js";
import { h, saveAs } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { resultFrame } from "./result-frame.js";
import { table } from "./table.js";

const MAX_CHARACTERS_SHOWN = 200_000;
const MAX_PREVIEWS = 12;
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"];
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** Shows stdout or stderr, and scrolls with new text unless the reader has scrolled up. */
export class StreamView {
  #text = "";
  #isTruncated = false;
  #pendingDraw = null;
  #pre = h("pre", { tabindex: 0 });
  #note = h("span.faint");

  constructor(name) {
    const save = h("button.quiet", { onclick: () => saveAs(`${name}.txt`, this.#text) }, "Save");
    const header = h("header", h("h3", name), this.#note, save);
    this.node = h(`div.stream.${name}`, { hidden: true }, header, this.#pre);
  }

  set(text, isTruncated = false) {
    this.#text = text;
    this.#isTruncated = isTruncated;
    this.#draw();
  }

  add(text) {
    this.#text += text;
    this.#pendingDraw ??= requestAnimationFrame(() => {
      const pre = this.#pre;
      const wasAtEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 8;
      this.#pendingDraw = null;
      this.#draw();
      if (wasAtEnd) pre.scrollTop = pre.scrollHeight;
    });
  }

  #draw() {
    this.#pre.textContent = this.#text.slice(-MAX_CHARACTERS_SHOWN).replace(TERMINAL_CODES, "");
    this.#note.textContent = [
      this.#isTruncated && "The middle was dropped at output_bytes.",
      this.#text.length > MAX_CHARACTERS_SHOWN && "Only the end is shown.",
    ]
      .filter(Boolean)
      .join(" ");
    this.node.hidden = !this.#text;
  }
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function imageUrl(type, content) {
  const isMarkup = type === "image/svg+xml" && content.includes("<");
  return isMarkup
    ? `data:${type},${encodeURIComponent(content)}`
    : `data:${type};base64,${content}`;
}

/** Shows a result in the richest of its formats that is safe. */
export function resultView(result) {
  const imageType = IMAGE_TYPES.find((type) => result[type]);
  const text = asText(result["text/plain"] ?? Object.values(result)[0] ?? "");
  if (imageType) {
    return h("img.picture", { src: imageUrl(imageType, asText(result[imageType])), alt: text });
  }
  if (result["text/html"]) return resultFrame(asText(result["text/html"]));
  return h("pre.value", { tabindex: 0 }, text.slice(0, MAX_CHARACTERS_SHOWN));
}

/** `link` makes the element that downloads a file. */
export function fileTable(files, link) {
  return table(
    [
      { title: "Path", cell: link, kind: "wide mono" },
      { title: "Size", cell: (file) => format.size(file.size), kind: "figure" },
    ],
    files,
  );
}

export function jobFiles(job) {
  const urlOf = (file) => urlWithToken(job, `files/${encodePath(file.path)}`);
  const images = job.files.filter((file) => IMAGE_TYPES.includes(file.media_type));
  const previews = images
    .slice(0, MAX_PREVIEWS)
    .map((file) =>
      h(
        "figure",
        h("img.picture", { src: urlOf(file), alt: file.path }),
        h("figcaption", file.path),
      ),
    );
  return [
    previews.length > 0 && h("div.previews", previews),
    fileTable(job.files, (file) => h("a", { href: urlOf(file), download: true }, file.path)),
  ];
}
