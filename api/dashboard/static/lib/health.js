// Watches /health for as long as the tab is open. Behind a balancer each answer is one replica's,
// so the latest answer of each is kept, and what is shown does not depend on whose turn it was.
import { ApiError, NO_ANSWER, replicaOf, request } from "./api.js";
import { whenCallerChanges } from "./caller.js";
import { poll } from "./live.js";

const ANSWER_TIMEOUT_MS = 3000;
// A replica that has missed this many of its turns is taken to have left the balancer.
const TURNS_UNTIL_FORGOTTEN = 8;
// A missed answer is shown until each replica has had about this many more turns.
const TURNS_UNTIL_TRUSTED = 3;

const changes = new EventTarget();
const answers = new Map(); // It maps a replica's name to {turn, health}.
let turn = 0;
let misses = 0;
let missedTurn = -Infinity;

/** One replica that is silent is not a service that is. */
const isSilent = () => misses >= Math.min(2, Math.max(1, answers.size));
const isPatchy = () => answers.size > 1 && turn - missedTurn < TURNS_UNTIL_TRUSTED * answers.size;

/**
 * Calls `handler` with {isSilent, isPatchy, replicas}, where each replica is its /health and its
 * name as `replica`. That happens now, after each check, and when the caller's own protections may
 * change.
 */
export function followHealth(signal, handler) {
  const tell = () => {
    const names = [...answers.keys()].sort();
    const replicas = names.map((replica) => ({ ...answers.get(replica).health, replica }));
    handler({ isSilent: isSilent(), isPatchy: isPatchy(), replicas });
  };
  changes.addEventListener("change", tell, { signal });
  whenCallerChanges(signal, tell);
  tell();
}

async function ask() {
  const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
  const response = await request("/health", { signal, alsoAccept: 503 });
  const health = await response.json(); // This throws for a balancer's own 503.
  answers.set(replicaOf(response), { turn: ++turn, health });
  for (const [name, answer] of answers) {
    if (turn - answer.turn > TURNS_UNTIL_FORGOTTEN * answers.size) answers.delete(name);
  }
}

export function watchHealth() {
  poll(new AbortController().signal, async () => {
    misses = await ask().then(
      () => 0,
      () => misses + 1,
    );
    if (misses) missedTurn = turn;
    changes.dispatchEvent(new Event("change"));
    if (isSilent()) throw new ApiError(NO_ANSWER);
  });
}
