// Keeps pages up to date, by polling and by streams. Both pause while the tab is hidden.
import { urlWithToken } from "./api.js";
import { h, refresh } from "./dom.js";

export const POLL_MS = 2000;
// After a poll, the pause is this many times as long as the poll took, to spare a busy service.
const BACKOFF_FACTOR = 3;
const MAX_BACKOFF_MS = 15_000;

const troubles = new Map();

/** Shows the error in the banner until its source is reported again without one. */
function report(source, error) {
  if (error) troubles.set(source, error.message);
  else troubles.delete(source);
  const messages = [...new Set(troubles.values())].map((message) => h("p", message));
  refresh(document.getElementById("trouble"), messages);
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  }
}

/** Runs `task` now and after each pause, until it returns false or fails for good. */
export async function poll(signal, task, pauseMs = POLL_MS) {
  signal.addEventListener("abort", () => report(task, null));
  while (!signal.aborted) {
    const started = performance.now();
    let minPauseMs = pauseMs;
    try {
      const goesOn = (await task()) !== false;
      report(task, null);
      if (!goesOn) return;
    } catch (error) {
      if (signal.aborted) return;
      report(task, error);
      if (error.isTransient === false) return;
      minPauseMs = Math.max(pauseMs, POLL_MS, error.retryAfterMs ?? 0);
    }
    const backoffMs = Math.min(BACKOFF_FACTOR * (performance.now() - started), MAX_BACKOFF_MS);
    await sleep(Math.max(minPauseMs, backoffMs));
    await untilVisible();
  }
}

/**
 * Passes a job's events, from its start, to `handlers` by name. Resolves when the stream ends for
 * any reason. A hidden tab ends it too: a browser has only six connections for all its tabs.
 */
export function streamEvents(job, handlers, signal) {
  return new Promise((resolve) => {
    if (document.hidden || signal.aborted) return resolve();
    const source = new EventSource(urlWithToken(job, "events"));
    const listening = new AbortController();
    const end = () => {
      source.close();
      listening.abort();
      resolve();
    };
    for (const [name, handle] of Object.entries(handlers)) {
      source.addEventListener(name, (event) => handle(JSON.parse(event.data)));
    }
    source.addEventListener("done", end);
    source.addEventListener("error", end);
    signal.addEventListener("abort", end, { signal: listening.signal });
    document.addEventListener("visibilitychange", end, { signal: listening.signal });
  });
}
