// What /health says: in a few words for the top bar, and in full for the Service page.
import { api } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { status } from "./blocks.js";

const HEALTH_POLL_MS = 10_000;

const PROTECTIONS = {
  namespaces: ["Namespaces", "Each run has its own files, processes, users and network."],
  seccomp: ["Seccomp", "Only listed system calls reach the kernel."],
  landlock: ["Landlock", "The kernel checks each path that a program opens."],
  cgroup: ["Cgroups", "The kernel enforces the limits on memory, CPU and processes."],
};

const isActive = (value) => Boolean(value) && value !== "none";

export const readHealth = (signal) => api("/health", { signal, alsoAccept: 503 });

function summary({ status: state, isolation, llm }) {
  if (state !== "ok") return status(state);
  const missing = Object.keys(PROTECTIONS).filter((name) => !isActive(isolation[name]));
  if (missing.length) return status("warn", `${format.plural(missing.length, "protection")} off`);
  return llm === "failing" ? status("warn", "Model failing") : status("ok", "All protections on");
}

export function watchHealth(element) {
  const update = async () => {
    refresh(element, await readHealth().then(summary, () => status("off", "No answer")));
  };
  poll(new AbortController().signal, update, HEALTH_POLL_MS);
}

export function protections({ isolation = {}, llm = "disabled" }) {
  const tile = (title, state, text) =>
    h("div.card.tile", h("header", h("h3", title), state), h("p", text));
  const kernelTiles = Object.entries(PROTECTIONS).map(([name, [title, purpose]]) => {
    const value = isolation[name];
    if (!isActive(value))
      return tile(title, status("off"), "Missing. cordon doctor says how to mend it.");
    return tile(title, status("on", value === true ? "on" : `on, ${value}`), purpose);
  });
  const judges =
    llm === "disabled"
      ? "No model is set, so rules alone judge the code."
      : "A model judges the code, as well as the rules.";
  return [kernelTiles, tile("Model", status(llm), judges)];
}
