// The form that creates a session.
import { api } from "../lib/api.js";
import { caller, whenCallerChanges } from "../lib/caller.js";
import { forgetDraft, loadDraft, saveDraft } from "../lib/drafts.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/routes.js";
import { actionForm } from "./actions.js";
import { requestFields, SESSION_FIELDS } from "./request-fields.js";

const DRAFT = "new-session";

/** Returns the button that shows the form, and the form. */
export function newSession(signal) {
  const saved = loadDraft(DRAFT);
  const draft = saved ?? { request: {}, unparsed: {} };
  const create = async () => {
    const { id } = await api("/sessions", { body: draft.request });
    forgetDraft(DRAFT);
    go("sessions", id);
  };
  const [fields, showDefaults] = requestFields({
    draft,
    always: ["limits.memory_mb", "environment", "on_idle"],
    offered: SESSION_FIELDS,
    defaults: () => ({ limits: caller.session_defaults, on_idle: "end" }),
    onChange: () => saveDraft(DRAFT, draft),
  });
  whenCallerChanges(signal, showDefaults);
  const form = actionForm(
    "form.card",
    create,
    h("header", h("h2", "A new session")),
    fields,
    h("div.submit", h("button.primary", "Create session")),
  );
  const setOpen = (isOpen) => {
    form.hidden = !isOpen;
    button.ariaExpanded = isOpen;
  };
  const onclick = ({ detail }) => {
    if (detail > 1) return;
    setOpen(form.hidden);
    form.querySelector("input").focus();
  };
  const button = h("button", { onclick }, "New session");
  setOpen(Boolean(saved));
  return [button, form];
}
