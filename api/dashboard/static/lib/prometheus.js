// Reads /metrics, whose series have at most one label besides `le`.
import { sum } from "./statistics.js";

export class Metrics {
  #samples = [];

  constructor(text) {
    for (const [, name, label, value] of text.matchAll(/^(\w+)(?:\{\w+="(.*?)".*\})? (\S+)$/gm)) {
      this.#samples.push({ name: name.replace(/^cordon_/, ""), label, value: Number(value) });
    }
  }

  /** Returns an object that maps each value of the label to its number. */
  series(name) {
    const named = this.#samples.filter((sample) => sample.name === name);
    return Object.fromEntries(named.map(({ label, value }) => [label, value]));
  }

  total(name) {
    return sum(Object.values(this.series(name)));
  }

  meanMs(histogram) {
    return (1000 * this.total(`${histogram}_sum`)) / this.total(`${histogram}_count`);
  }

  /** Returns [{maxMs, count}], where a count excludes the buckets below it. */
  buckets(histogram) {
    const bounds = this.#samples.filter(({ name }) => name === `${histogram}_bucket`);
    return bounds.map(({ label, value }, index) => ({
      maxMs: label === "+Inf" ? Infinity : 1000 * label,
      count: value - (bounds[index - 1]?.value ?? 0),
    }));
  }
}
