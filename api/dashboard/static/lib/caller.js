// Who is signed in, and what applies to that key now.
import { api, hasKey } from "./api.js";
import { poll } from "./live.js";
import { setRate } from "./pace.js";

// This is also how soon a page that makes no requests of its own notices a revoked key.
const CALLER_POLL_MS = 5000;

const changes = new EventTarget();
let watch = new AbortController();

/** The answer of /limits, kept up to date in place. It is empty until someone is signed in. */
export const caller = {};

/** Tells whether the caller is shown what other keys have made. */
export const seesOtherOwners = () => caller.role === "admin" && caller.owner !== null;

export function whenCallerChanges(signal, handler) {
  changes.addEventListener("change", handler, { signal });
}

function become(latest) {
  if (JSON.stringify(latest) === JSON.stringify(caller)) return;
  for (const name of Object.keys(caller)) delete caller[name];
  Object.assign(caller, latest);
  setRate(caller.max_rate);
  changes.dispatchEvent(new Event("change"));
}

async function readCaller(signal) {
  try {
    become(await api("/limits", { signal }));
  } catch (error) {
    // A metrics key is the only valid key that may not read /limits.
    if (error.status !== 403 || !hasKey()) throw error;
    become({ role: "metrics", owner: "metrics key" });
  }
}

/** Fills `caller`, unless that has been done. */
export async function identifyCaller(signal) {
  if (caller.role) return;
  await readCaller(signal);
  watch.abort();
  watch = new AbortController();
  poll(watch.signal, readCaller, CALLER_POLL_MS, { startsLater: true });
}

export function forgetCaller() {
  watch.abort();
  become({});
}
