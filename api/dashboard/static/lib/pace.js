// Spaces out the requests that count against the key's --max-rate.

// Requests can bunch up on their way, so they leave a little further apart than the rate allows.
const MARGIN = 1.1;
// A refresh waits this many gaps, which leaves half of the rate to the key's own programs.
const GAPS_BEFORE_REFRESH = 2;

const waiting = []; // Each is {kind, proceed}. The oldest comes first.
let gapMs = 0;
let lastSentAt = -Infinity;
let heldUntil = 0;
let timer;

/** The newest read goes first, since it follows from what the user did last. */
function nextInLine() {
  const is = (wanted) => (turn) => turn.kind === wanted;
  return waiting.find(is("write")) ?? waiting.findLast(is("read")) ?? waiting[0];
}

function releaseDue() {
  clearTimeout(timer);
  while (waiting.length) {
    const next = nextInLine();
    const gaps = next.kind === "refresh" ? GAPS_BEFORE_REFRESH : 1;
    const delayMs = Math.max(heldUntil, lastSentAt + gaps * gapMs) - performance.now();
    if (delayMs > 0) {
      timer = setTimeout(releaseDue, delayMs);
      return;
    }
    waiting.splice(waiting.indexOf(next), 1);
    lastSentAt = performance.now();
    next.proceed();
  }
}

/** `perSecond` is null for a key without a limit. */
export function setRate(perSecond) {
  gapMs = perSecond ? (MARGIN * 1000) / perSecond : 0;
}

export function holdAllFor(ms) {
  heldUntil = Math.max(heldUntil, performance.now() + ms);
}

/** Resolves when a request may be sent. `kind` is "write", "read" or "refresh", in that order. */
export function waitForTurn(kind, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const giveUp = () => {
      waiting.splice(waiting.indexOf(turn), 1);
      reject(signal.reason);
    };
    const proceed = () => {
      signal?.removeEventListener("abort", giveUp);
      resolve();
    };
    const turn = { kind, proceed };
    signal?.addEventListener("abort", giveUp, { once: true });
    waiting.push(turn);
    releaseDue();
  });
}
