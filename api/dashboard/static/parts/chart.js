// Charts of columns. One is drawn from:
//
//   headline, caption   the figure above it, and what that figure is
//   labels              a name for each column, shown when it is pointed at
//   ends                the labels of the horizontal axis
//   series              [{name, tone, values, overall}]; the legend shows `overall`
//   describe            turns a value into text
//   shape               stackedBars or ranges
import { fill, h, refresh, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { sum } from "../lib/statistics.js";

// A column is 1 wide and HEIGHT high; the drawing is stretched to fit.
const HEIGHT = 100;
const BAR_GAP = 0.24;
const MAX_DECADES_FOR_LINES = 4;

/** Rounds up to a number that makes a short label, and whose half does too. */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 3, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}

function stackedBars(series, columns) {
  const totals = columns.map((x) => sum(series.map(({ values }) => values[x] ?? 0)));
  const top = roundUp(Math.max(2, ...totals));
  const marks = columns.map((x) => {
    let y = HEIGHT;
    return series.map(({ tone, values }) => {
      const height = (HEIGHT * (values[x] ?? 0)) / top;
      y -= height;
      return (
        height > 0 && svg(`rect.${tone}`, { x: x + BAR_GAP / 2, y, width: 1 - BAR_GAP, height })
      );
    });
  });
  return { marks, ticks: [top, top / 2, 0] };
}

/** Draws a dot for the first series and a line up to the second, on a logarithmic scale. */
export function ranges([low, high], columns) {
  const drawn = columns.filter((x) => low.values[x] > 0);
  const least = Math.floor(Math.log10(Math.min(10, ...drawn.map((x) => low.values[x]))));
  const decadesFor = ({ values }) =>
    Math.log10(Math.max(100, ...drawn.map((x) => values[x]))) - least;
  // A very long line is cut off at the top, because a scale that fits it would flatten the dots.
  const needed = Math.max(decadesFor(low), Math.min(decadesFor(high), MAX_DECADES_FOR_LINES));
  const decades = 2 * Math.ceil(needed / 2); // An even count makes the middle tick round.
  const y = (value) => HEIGHT * Math.max(0, 1 - (Math.log10(value) - least) / decades);
  const line = (selector, x, from, to) =>
    svg(selector, { x1: x + 0.5, x2: x + 0.5, y1: y(from), y2: y(to) });
  const marks = drawn.map((x) => [
    line(`line.range.${high.tone}`, x, low.values[x], high.values[x]),
    line(`line.dot.${low.tone}`, x, low.values[x], low.values[x]),
  ]);
  return { marks, ticks: [decades, decades / 2, 0].map((step) => 10 ** (least + step)) };
}

export class Chart {
  #data = null;
  #pointedAt = null;
  #headline = h("p.headline");
  #ticks = h("div.ticks", { "aria-hidden": "true" });
  #ends = h("div.ends", { "aria-hidden": "true" });
  #legend = h("ul.legend");
  #cursor = svg("rect.cursor", { y: 0, width: 1, height: HEIGHT });
  #plot = svg("svg.plot", {
    role: "img",
    preserveAspectRatio: "none",
    tabindex: 0,
    onkeydown: (event) => this.#step(event),
    onblur: () => this.#point(null),
    onpointerdown: (event) => this.#point(event),
    onpointermove: (event) => this.#point(event),
    onpointerleave: ({ pointerType }) => pointerType !== "touch" && this.#point(null),
  });

  constructor(title) {
    const figure = h("div.figure", this.#ticks, this.#plot, this.#ends);
    const header = h("header", h("h2", title), this.#headline);
    this.node = h("section.card.chart", { "aria-label": title }, header, figure, this.#legend);
  }

  /** Shows nothing until the next draw(), since zeros would be taken for figures. */
  clear() {
    this.#data = null;
    this.#plot.ariaLabel = "Loading";
    this.#ends.dataset.pointed = "";
    for (const part of [this.#headline, this.#ticks, this.#plot, this.#ends, this.#legend])
      fill(part);
  }

  draw(data) {
    this.#data = { describe: format.number, shape: stackedBars, ...data };
    const { headline, caption, labels, ends, series, describe, shape } = this.#data;
    const { marks, ticks } = shape(series, [...labels.keys()]);
    this.#plot.setAttribute("viewBox", `0 0 ${labels.length} ${HEIGHT}`);
    this.#plot.ariaLabel = `${headline} ${caption}`;
    fill(this.#plot, this.#cursor, marks);
    refresh(this.#headline, h("strong", headline), " ", caption);
    refresh(
      this.#ticks,
      ticks.map((tick) => h("span", describe(tick))),
    );
    refresh(
      this.#ends,
      ends.map((end) => h("span", end)),
    );
    this.#drawLegend();
  }

  #point(event) {
    if (!this.#data) return;
    const { left, width } = this.#plot.getBoundingClientRect();
    this.#pointedAt =
      event && Math.floor((this.#data.labels.length * (event.clientX - left)) / width);
    this.#drawLegend();
  }

  #step(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || !this.#data) return;
    event.preventDefault();
    const last = this.#data.labels.length - 1;
    this.#pointedAt = Math.max(0, Math.min(last, (this.#pointedAt ?? last - step) + step));
    this.#drawLegend();
  }

  #drawLegend() {
    const { labels, series, describe } = this.#data;
    const label = labels[this.#pointedAt];
    this.#cursor.setAttribute("x", label ? this.#pointedAt : 0);
    this.#cursor.setAttribute("visibility", label ? "visible" : "hidden");
    const entries = series.map(({ name, tone, values, overall }) =>
      h(
        `li.status.${tone}`,
        name,
        " ",
        h("b", describe(label ? values[this.#pointedAt] : overall)),
      ),
    );
    refresh(this.#legend, entries);
    this.#ends.dataset.pointed = label ?? "";
  }
}
