// Keeps pages up to date, by polling and by streams. Both pause while the tab is hidden.
import { forRefreshes, urlWithToken } from "./api.js";
import { h, refresh } from "./dom.js";
import { parseAnswer } from "./exact-json.js";

export const POLL_MS = 2000;
// After a poll, the pause is this many times as long as the poll took, to spare a busy service.
const BACKOFF_FACTOR = 3;
const MAX_BACKOFF_MS = 5000;
// Pauses vary by this share. Polls in lockstep would each reach only one replica of a round-robin.
const JITTER = 0.25;

const troubles = new Map();

/** Shows the error in the banner until its source is reported again without one. */
function report(source, error) {
  if (error) troubles.set(source, error.message);
  else troubles.delete(source);
  const messages = [...new Set(troubles.values())].map((message) => h("p", message));
  refresh(document.getElementById("trouble"), messages);
}

/** Waits for a little over that time, and then until the tab is visible. */
async function pause(ms) {
  await new Promise((resolve) => setTimeout(resolve, ms * (1 + JITTER * Math.random())));
  while (document.hidden) {
    await new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  }
}

/**
 * Runs `task` now and after each pause, until it returns false or fails for good. `task` gets the
 * signal for its requests. After the first run that marks them as refreshes, which give way to what
 * the user asks for. With `startsLater` it begins with a pause, and then a refresh.
 */
export async function poll(signal, task, pauseMs = POLL_MS, { startsLater = false } = {}) {
  signal.addEventListener("abort", () => report(task, null));
  const refreshes = forRefreshes(signal);
  if (startsLater) await pause(pauseMs);
  for (let given = startsLater ? refreshes : signal; !signal.aborted; given = refreshes) {
    const started = performance.now();
    let waitMs;
    try {
      const goesOn = (await task(given)) !== false;
      report(task, null);
      if (!goesOn) return;
      const backoffMs = BACKOFF_FACTOR * (performance.now() - started);
      waitMs = Math.max(pauseMs, Math.min(backoffMs, MAX_BACKOFF_MS));
    } catch (error) {
      if (signal.aborted) return;
      report(task, error);
      if (error.isTransient === false) return;
      waitMs = Math.max(POLL_MS, error.retryAfterMs ?? 0);
    }
    await pause(waitMs);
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
      source.addEventListener(name, (event) => handle(parseAnswer(event.data)));
    }
    source.addEventListener("done", end);
    source.addEventListener("error", end);
    signal.addEventListener("abort", end, { signal: listening.signal });
    document.addEventListener("visibilitychange", end, { signal: listening.signal });
  });
}
