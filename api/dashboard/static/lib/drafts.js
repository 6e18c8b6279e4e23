// Keeps typed input across reloads. It is in sessionStorage, which a change of key empties.
import { parseExact } from "./exact-json.js";

/** This repeats the service's rule for the variables whose values it never shows. */
export const isSecretName = (name) => /KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL/i.test(name);

const HOLDERS_OF_SECRETS = ["env", "callback"];

/** Names the secrets whose values the service or a reload has left out of a request. */
export function missingSecrets(request) {
  const members = HOLDERS_OF_SECRETS.flatMap((name) => Object.entries(request[name] ?? {}));
  return members
    .filter(([name, value]) => value === null && isSecretName(name))
    .map(([name]) => name);
}

// A browser writes sessionStorage to disk, so a secret is left out, as the service leaves it out.
function withoutSecrets(name, value) {
  if (!HOLDERS_OF_SECRETS.includes(name) || value?.constructor !== Object) return value;
  const mask = ([key, text]) => [key, isSecretName(key) ? null : text];
  return Object.fromEntries(Object.entries(value).map(mask));
}

const itemOf = (name) => `cordon.draft.${name}`;

export const loadDraft = (name) => parseExact(sessionStorage.getItem(itemOf(name)));
export const forgetDraft = (name) => sessionStorage.removeItem(itemOf(name));

/** Returns false if the browser has no room for it. What was saved before is then still there. */
export function saveDraft(name, draft) {
  try {
    sessionStorage.setItem(itemOf(name), JSON.stringify(draft, withoutSecrets));
    return true;
  } catch {
    return false;
  }
}
