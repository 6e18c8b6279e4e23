// Calls the service. The key lives in sessionStorage and travels only in a header.
import { parseAnswer } from "./exact-json.js";
import { holdAllFor, setRate, waitForTurn } from "./pace.js";
import { queryString } from "./routes.js";

const KEY_ITEM = "cordon.key";
// The Date header counts whole seconds, so a smaller difference does not prove clock skew.
const MIN_CLOCK_SKEW_MS = 2500;
// Without this, one refresh that a frozen replica had taken would be its page's last.
const REFRESH_TIMEOUT_MS = 30_000;
// These need no key, so they do not count against its rate.
const PUBLIC_PATHS = ["/health", "/openapi.json"];

const refreshSignals = new WeakSet();
let onKeyRefused = () => {};
let clockSkewMs = 0;

export const hasKey = () => KEY_ITEM in sessionStorage;
export const forgetKey = () => sessionStorage.clear();

/** Nothing that the tab kept for an earlier key stays. */
export function rememberKey(key) {
  forgetKey();
  sessionStorage.setItem(KEY_ITEM, key);
}

/** `handler` gets the reason if a key was sent, and null if one is wanted. */
export function whenKeyIsRefused(handler) {
  onKeyRefused = handler;
}

/** Returns the time by the service's clock. */
export const now = () => Date.now() + clockSkewMs;

/** Returns a signal that follows this one, and marks requests as refreshes, which give way. */
export function forRefreshes(signal) {
  const marked = AbortSignal.any([signal]);
  refreshSignals.add(marked);
  return marked;
}

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. `code` and `field` are those of the problem. */
  constructor(message, { status = 0, code, field, retryAfterMs = 0 } = {}) {
    super(message);
    Object.assign(this, { status, code, field, retryAfterMs });
  }

  get isTransient() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const NO_ANSWER = "The service does not answer.";

async function errorOf(response) {
  const { status, headers } = response;
  const { detail, code, field } = await response.json().catch(() => ({}));
  const retryAfterMs = 1000 * headers.get("Retry-After") || 0;
  const message = detail ?? `The service answered ${status}.`;
  return new ApiError(message, { status, code, field, retryAfterMs });
}

function noteClock(response) {
  const skew = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkewMs = Math.abs(skew) > MIN_CLOCK_SKEW_MS ? skew : 0;
}

function withRefreshTimeout(signal, { wait_ms = 0 }) {
  return AbortSignal.any([signal, AbortSignal.timeout(REFRESH_TIMEOUT_MS + wait_ms)]);
}

/**
 * Prepares to send a request again after a 429, or returns false. A write that is refused for
 * another cause than the key's rate, such as a full queue, is left for the user to decide on.
 */
function backOff(error, method) {
  const [, rate] = error.message.match(/at most (\d+) requests a second/) ?? [];
  if (!rate && method !== "GET") return false;
  if (rate) setRate(Number(rate));
  holdAllFor(error.retryAfterMs || 1000);
  return true;
}

/**
 * Returns the Response if its status is 2xx or `alsoAccept`, and otherwise throws an ApiError.
 * `body` is a Blob, or a value to send as JSON. The request waits for as long as the key's rate
 * demands, so no caller sees a refusal for that.
 */
export async function request(path, { query = {}, body, method, signal, alsoAccept } = {}) {
  method ??= body ? "POST" : "GET";
  const key = sessionStorage.getItem(KEY_ITEM);
  const headers = key ? { "X-API-Key": key } : {};
  // A browser silently repeats a POST whose reused connection dies, which would do it twice.
  if (method === "POST") {
    headers["Idempotency-Key"] = crypto.getRandomValues(new Uint32Array(4)).join("-");
  }
  const isRefresh = refreshSignals.has(signal);
  const kind = method !== "GET" ? "write" : isRefresh ? "refresh" : "read";
  for (;;) {
    if (!PUBLIC_PATHS.includes(path)) await waitForTurn(kind, signal);
    const response = await fetch(path + queryString(query), {
      method,
      headers,
      body: body instanceof Blob ? body : body && JSON.stringify(body),
      credentials: "omit", // Otherwise a 401 may open the browser's password dialog.
      signal: isRefresh ? withRefreshTimeout(signal, query) : signal,
    }).catch(() => {
      throw new ApiError(NO_ANSWER);
    });
    noteClock(response);
    if (response.ok || response.status === alsoAccept) return response;

    const error = await errorOf(response);
    if (error.status === 429 && backOff(error, method)) continue;
    // Other requests with the same key may be refused later, and must not disturb the sign-in.
    if (error.status === 401 && !signal?.aborted && key === sessionStorage.getItem(KEY_ITEM)) {
      sessionStorage.removeItem(KEY_ITEM);
      onKeyRefused(key && error.message);
    }
    throw error;
  }
}

export const apiText = async (path, options) => (await request(path, options)).text();
export const api = async (path, options) => parseAnswer(await apiText(path, options));

/** Resolves to whether there is anything at the path. */
export const exists = async (path) => (await request(path, { alsoAccept: 404 })).ok;

/** Returns the name of the replica that answered /health or /metrics, or "" if it has none. */
export const replicaOf = (response) => response.headers.get("Cordon-Node") ?? "";

export const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");

/** Puts the job's token in the URL, because <img>, links and EventSource cannot send a header. */
export function urlWithToken(job, route) {
  return `/jobs/${job.id}/${route}${queryString({ token: job.read_token })}`;
}
