// The playground's draft, and the earlier ones that an example or a job has taken the place of.
//
// A draft is {request, unparsed, isEdited, job}. `request` is an /execute body, with the id of a
// `session` if it is to run in one. `job` is the {id, limits} of the job that it was opened from.
import { caller, whenCallerChanges } from "./caller.js";
import { forgetDraft, loadDraft, saveDraft } from "./drafts.js";

let drafts = null; // The current one comes first.
let areEarlierSaved = true;

// These copies have the secret values that were typed, so they must not outlast the key.
whenCallerChanges(undefined, () => caller.role || (drafts = null));

export function currentDraft() {
  drafts ??= [loadDraft("playground"), ...(loadDraft("playground.earlier") ?? [])].filter(Boolean);
  return drafts[0];
}

export const earlierDraftCount = () => drafts.length - 1;

/** Returns whether a reload would find every draft. */
export function saveCurrentDraft() {
  if (saveDraft("playground", drafts[0])) return areEarlierSaved;
  forgetDraft("playground"); // An older version must not pass for this one.
  return false;
}

function saveAll() {
  forgetDraft("playground");
  areEarlierSaved = saveDraft("playground.earlier", drafts.slice(1));
  saveCurrentDraft();
}

const worthKeeping = (draft) => (draft?.isEdited ? [draft] : []);

export function beginDraft(request, job = null) {
  const replaced = currentDraft();
  drafts = [{ request, unparsed: {}, job }, ...worthKeeping(replaced), ...drafts.slice(1)];
  saveAll();
}

/** The current draft goes to the back, so that going back again and again visits them all. */
export function returnToEarlierDraft() {
  drafts = [...drafts.slice(1), ...worthKeeping(drafts[0])];
  saveAll();
}
