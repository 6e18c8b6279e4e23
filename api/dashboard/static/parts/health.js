// The service's state and protections: in a few words for the top bar, and in full for its page.
import { caller } from "../lib/caller.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { status } from "./blocks.js";

const PROTECTIONS = {
  namespaces: ["Namespaces", "Each run has its own files, processes, users and network."],
  seccomp: ["Seccomp", "Only listed system calls reach the kernel."],
  landlock: ["Landlock", "The kernel checks each path that a program opens."],
  cgroup: ["Cgroups", "The kernel enforces the limits on memory, CPU and processes."],
};

const ANALYSIS_MODES = {
  enforce: { state: "on", text: "Code is judged before it runs, and can be blocked." },
  rules: { state: "on", text: "The rules alone judge code before it runs, and can block it." },
  advise: { state: "warn", text: "Code is judged, but nothing is blocked.", short: "only advises" },
  off: { state: "off", text: "Code runs without being judged.", short: "off" },
};

const isActive = (value) => Boolean(value) && value !== "none";
const names = (replicas) => replicas.map(({ replica }) => replica).join(", ");

/** Says where something holds, unless that is everywhere. */
const where = (some, all) => (some.length < all.length ? ` on ${names(some)}` : "");

/** A replica that is starting has not yet tried its protections. */
const started = (replicas) => replicas.filter(({ isolation }) => isolation);
const lacking = (name, replicas) => started(replicas).filter((it) => !isActive(it.isolation[name]));
const withFailingModel = (replicas) => replicas.filter(({ llm }) => llm === "failing");

/** Returns a status if the service does not simply take work, and otherwise undefined. */
export function troubleOf({ isSilent, isPatchy, replicas }) {
  if (isSilent) return status("off", "No answer");
  if (isPatchy) return status("warn", "A replica does not answer");
  if (!replicas.length) return status("unknown", "Connecting");
  const state = replicas.find((it) => it.status !== "ok")?.status;
  const affected = replicas.filter((it) => it.status === state);
  return state && status(state, format.words(state) + where(affected, replicas));
}

export function healthSummary(health) {
  const trouble = troubleOf(health);
  if (trouble) return trouble;
  const missing = Object.keys(PROTECTIONS).filter((name) => lacking(name, health.replicas).length);
  const weakMode = ANALYSIS_MODES[caller.analysis]?.short;
  const warnings = [
    missing.length > 0 && `${format.plural(missing.length, "protection")} off`,
    weakMode && `Analysis ${weakMode}`,
    withFailingModel(health.replicas).length > 0 && "Model failing",
  ].filter(Boolean);
  if (warnings.length) return status("warn", warnings.join(" · "));
  // Only a key that may run code is told the mode of the analysis.
  return status("ok", caller.analysis ? "All protections on" : "Isolation on");
}

const tile = (title, state, text) =>
  h("div.card.tile", h("header", h("h3", title), state), h("p", text));

function kernelTile([name, [title, purpose]], replicas) {
  if (!started(replicas).length) return tile(title, status("unknown"), purpose);
  const missing = lacking(name, replicas);
  if (missing.length) {
    const text = `Missing${where(missing, replicas)}. cordon doctor says how to mend it.`;
    return tile(title, status("off"), text);
  }
  const versions = new Set(started(replicas).map(({ isolation }) => isolation[name]));
  versions.delete(true);
  return tile(title, status("on", ["on", ...versions].join(", ")), purpose);
}

function analysisTile() {
  const mode = ANALYSIS_MODES[caller.analysis];
  const scope = caller.owner ? " This is your key's mode." : "";
  return mode && tile("Analysis", status(mode.state, caller.analysis), mode.text + scope);
}

function modelTile(replicas) {
  const failing = withFailingModel(replicas);
  if (failing.length) {
    return tile("Model", status("failing"), `It does not answer${where(failing, replicas)}.`);
  }
  const state = started(replicas)[0]?.llm ?? "unknown";
  if (state === "disabled") return tile("Model", status(state), "No model is set.");
  return tile("Model", status(state), "A model can judge code, as well as the rules.");
}

export function protectionTiles({ isSilent, replicas }) {
  const known = isSilent ? [] : replicas;
  const kernelTiles = Object.entries(PROTECTIONS).map((entry) => kernelTile(entry, known));
  return [kernelTiles, analysisTile(), modelTile(known)];
}
