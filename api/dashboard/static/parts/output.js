// What a program printed and displayed, in its order. A piece is {from, text} for a stream, and
// {from, results} for results.
import { fromBase64 } from "../lib/bytes.js";
import { fill, h, refresh, saveAs } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { resultViewer } from "./results.js";

const STREAMS = ["stdout", "stderr"];
const MAX_CHARACTERS = 200_000;
const MAX_PIECES = 1000;
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** Returns the last pieces, which have at most MAX_CHARACTERS together, and whether that is less. */
function lastOf(pieces) {
  const kept = [];
  let room = MAX_CHARACTERS;
  for (const piece of pieces.toReversed()) {
    if (room <= 0 || kept.length === MAX_PIECES) return [kept.reverse(), true];
    kept.push({ ...piece, text: piece.text.slice(-room) });
    room -= piece.text.length;
  }
  return [kept.reverse(), room < 0];
}

function pieceView({ from, text }) {
  // A progress bar redraws its line after a lone CR, which a page would not show at all.
  return h(`div.${from}`, h("pre", text.replace(TERMINAL_CODES, "").replace(/\r(?!\n)/g, "\n")));
}

/**
 * Text in a box that scrolls. While it is `following`, it shows the end of what is added. Once the
 * reader scrolls up it stands still, until they return to the end.
 */
export class TextBox {
  #pieces = [];
  #tails = [];
  #isCut = false;
  #isWhole = false;
  #isBehind = false;
  #pendingDraw = null;
  #box = h("div.stream", { tabindex: 0, role: "group", "aria-label": "Text" });
  #follow = h(
    "button.follow",
    { hidden: true, onclick: () => this.#jumpToEnd() },
    "Follow the end",
  );

  node = h("div.text-box", { hidden: true }, this.#box, this.#follow);

  constructor() {
    this.#box.addEventListener("scroll", () => this.#isBehind && this.#drawSoon());
  }

  /** Replaces the text that is being followed. */
  set(pieces) {
    [this.#pieces, this.#isCut] = lastOf(pieces);
    this.#tails = [];
    this.#drawSoon();
  }

  add(from, text) {
    const last = this.#pieces.at(-1);
    if (last?.from === from) last.text += text;
    else this.#pieces.push({ from, text });
    const [kept, isCut] = lastOf(this.#pieces);
    this.#pieces = kept;
    this.#isCut ||= isCut;
    this.#drawSoon();
  }

  /** Takes the data of a `tail` event. */
  setTails(tails) {
    this.#tails = Object.entries(tails).map(([from, { omitted_bytes, text }]) => {
      const gap = omitted_bytes ? `\n[... ${format.size(omitted_bytes)} not shown ...]\n` : "";
      return { from, text: gap + text };
    });
    this.#drawSoon();
  }

  /** Shows the final text at once, even to a reader who has scrolled up. */
  finish(pieces) {
    const staysAtEnd = this.#isAtEnd() && this.node.isConnected;
    [this.#pieces, this.#isCut] = lastOf(pieces);
    this.#tails = [];
    const showAll = () => {
      [this.#pieces, this.#isCut] = [pieces, false];
      this.#draw();
      this.#box.focus();
    };
    this.#isWhole = true;
    this.#draw(h("button.link", { onclick: showAll }, "Show all"));
    if (staysAtEnd) this.#box.scrollTop = this.#box.scrollHeight;
  }

  #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#box;
    return scrollHeight - scrollTop - clientHeight < 8;
  }

  #drawSoon() {
    this.#pendingDraw ??= requestAnimationFrame(() => {
      this.#pendingDraw = null;
      if (this.#isWhole) return;
      this.#isBehind = !this.#isAtEnd();
      this.#follow.hidden = !this.#isBehind;
      if (this.#isBehind) return;
      this.#draw();
      this.#box.scrollTop = this.#box.scrollHeight;
    });
  }

  #jumpToEnd() {
    this.#box.scrollTop = this.#box.scrollHeight;
    this.#box.focus();
  }

  #draw(showAll) {
    const pieces = [...this.#pieces, ...this.#tails].filter(({ text }) => text);
    const note = h(
      "p.faint",
      { hidden: !this.#isCut },
      "Only the end is shown. ",
      this.#isCut && showAll,
    );
    refresh(this.#box, note, pieces.map(pieceView));
    this.#follow.hidden = true;
    this.node.hidden = !pieces.length;
  }
}

/** Cuts a job's streams and results up as its `output_order` says. */
function piecesOf(job) {
  if (!job.output_order) {
    const streams = STREAMS.map((from) => ({ from, text: job[from] }));
    return [...streams, { from: "results", results: job.results }];
  }
  const whole = { results: job.results };
  for (const from of STREAMS) whole[from] = new TextEncoder().encode(job[from]);
  const taken = { stdout: 0, stderr: 0, results: 0 };
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return job.output_order.map(({ from, size }) => {
    const part = whole[from].slice(taken[from], (taken[from] += size));
    return from === "results" ? { from, results: part } : { from, text: decoder.decode(part) };
  });
}

function toolbar(job) {
  const saver = (name) => {
    const raw = !job[`${name}_truncated`] && job[`${name}_base64`];
    const onclick = () => saveAs(`${name}.txt`, raw ? fromBase64(raw) : job[name]);
    return h("button.quiet", { onclick }, `Save ${name}`);
  };
  const cut = STREAMS.filter((name) => job[`${name}_truncated`]).join(" and ");
  const note = cut && h("span.faint", `The middle of ${cut} was dropped at output_bytes.`);
  const savers = STREAMS.filter((name) => job[name]).map(saver);
  return savers.length > 0 && h("div.toolbar", note, savers);
}

const SILENCE = {
  queued: "Waiting for its turn.",
  running: "Nothing yet.",
  blocked: "Nothing ran.",
};

export class OutputView {
  /** This has the text before the first result, which is all of it while the job runs. */
  live = new TextBox();
  #rest = h("div");
  #silence = h("p.silence.faint");

  node = h("div.output", this.live.node, this.#rest, this.#silence);

  show(job) {
    this.#silence.textContent = SILENCE[job.status] ?? "No output.";
    const pieces = piecesOf(job).filter(({ text, results }) => text || results?.length);
    if (!job.finished_at) return this.live.set(pieces);

    const nodes = [];
    const resultView = resultViewer();
    let [box, texts] = [this.live, []];
    for (const piece of pieces) {
      if (piece.text) {
        texts.push(piece);
        continue;
      }
      box.finish(texts);
      [box, texts] = [new TextBox(), []];
      nodes.push(h("div.results", piece.results.map(resultView)), box.node);
    }
    box.finish(texts);
    fill(this.#rest, nodes, toolbar(job));
  }
}
