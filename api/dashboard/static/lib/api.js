// Calls the service. The key lives in sessionStorage and travels only in a header.
import { queryString } from "./routes.js";

const KEY_ITEM = "cordon.key";
// The Date header counts whole seconds, so a smaller difference does not prove clock skew.
const MIN_CLOCK_SKEW_MS = 2500;

let onKeyRefused = () => {};
let clockSkewMs = 0;

export const hasKey = () => KEY_ITEM in sessionStorage;
export const forgetKey = () => sessionStorage.clear();

export function rememberKey(key) {
  forgetKey(); // Drafts that were typed with one key must not be there for the next.
  sessionStorage.setItem(KEY_ITEM, key);
}

/** `handler` gets the reason if a key was sent, and null if one is wanted. */
export function whenKeyIsRefused(handler) {
  onKeyRefused = handler;
}

/** Returns the time by the service's clock. */
export const now = () => Date.now() + clockSkewMs;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(message, status = 0, retryAfterMs = 0) {
    super(message);
    Object.assign(this, { status, retryAfterMs });
  }

  get isTransient() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

async function errorOf(response) {
  const problem = await response.json().catch(() => ({}));
  const message = problem.detail ?? `The service answered ${response.status}.`;
  return new ApiError(message, response.status, 1000 * response.headers.get("Retry-After") || 0);
}

function noteClock(response) {
  const skew = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkewMs = Math.abs(skew) > MIN_CLOCK_SKEW_MS ? skew : 0;
}

/** Returns the Response if its status is 2xx or `alsoAccept`, and otherwise throws an ApiError. */
export async function request(path, { query = {}, body, method, signal, alsoAccept } = {}) {
  const key = sessionStorage.getItem(KEY_ITEM);
  const headers = key ? { "X-API-Key": key } : {};
  // A browser silently repeats a POST whose reused connection dies, which would run the code twice.
  if (body) {
    headers["Idempotency-Key"] = crypto.getRandomValues(new Uint32Array(4)).join("-");
  }
  const response = await fetch(path + queryString(query), {
    method: method ?? (body ? "POST" : "GET"),
    headers,
    body: body instanceof Blob ? body : body && JSON.stringify(body),
    credentials: "omit", // Otherwise a 401 may open the browser's password dialog.
    signal,
  }).catch(() => {
    throw new ApiError("The service does not answer.");
  });
  noteClock(response);
  if (response.ok || response.status === alsoAccept) return response;

  const error = await errorOf(response);
  if (response.status === 401 && !signal?.aborted) {
    sessionStorage.removeItem(KEY_ITEM);
    onKeyRefused(key && error.message);
  }
  throw error;
}

export const api = async (path, options) => (await request(path, options)).json();
export const apiText = async (path, options) => (await request(path, options)).text();

/** Resolves to whether there is anything at the path. */
export async function exists(path) {
  return (await request(path, { alsoAccept: 404 })).ok;
}

export const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");

/** Puts the job's token in the URL, because <img>, links and EventSource cannot send a header. */
export function urlWithToken(job, route) {
  return `/jobs/${job.id}/${route}${queryString({ token: job.read_token })}`;
}
