// Formats numbers and times for display. An unknown value is shown as a dash.

const UNKNOWN = "–";
const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
];
const SIZE_UNITS = [
  ["GB", 2 ** 30],
  ["MB", 2 ** 20],
  ["KB", 2 ** 10],
  ["B", 1],
];

export const MEGABYTE = 2 ** 20;

export function number(value) {
  if (!Number.isFinite(value)) return UNKNOWN;
  const maximumFractionDigits = value < 1 ? 2 : value < 100 ? 1 : 0;
  return value.toLocaleString("en", { maximumFractionDigits });
}

function inLargestUnit(value, units, round = (scaled) => scaled) {
  if (!Number.isFinite(value)) return UNKNOWN;
  const [name, size] = units.find(([, size]) => value >= size) ?? units.at(-1);
  return `${number(round(value / size)).replace(",", "")} ${name}`;
}

export const duration = (ms) => inLargestUnit(ms, TIME_UNITS);
export const size = (bytes) => inLargestUnit(bytes, SIZE_UNITS);
export const age = (ms) => (ms < 2000 ? "now" : `${inLargestUnit(ms, TIME_UNITS, Math.floor)} ago`);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const shortHash = (sha256) => sha256.slice(0, 8);
export const shortId = (id) => id.replace(/_[^_]+([^_]{8})$/, "_…$1");

export function percent(share) {
  return Number.isFinite(share) ? `${number(100 * share)}%` : UNKNOWN;
}

export function moment(time) {
  if (!time) return UNKNOWN;
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** This is shorter than moment(): it has no seconds, and the year only if that is over. */
export function date(time) {
  const then = new Date(time);
  const options =
    then.getFullYear() === new Date().getFullYear()
      ? { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" }
      : { dateStyle: "medium" };
  return then.toLocaleString(undefined, options);
}

export const timeOfDay = (time) => new Date(time).toLocaleTimeString();
