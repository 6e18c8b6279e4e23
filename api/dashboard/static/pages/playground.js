// Write a program, and analyse or run it.
import { api } from "../lib/api.js";
import { caller, whenCallerChanges } from "../lib/caller.js";
import { fill, h, refresh } from "../lib/dom.js";
import { missingSecrets } from "../lib/drafts.js";
import * as format from "../lib/format.js";
import {
  beginDraft,
  currentDraft,
  earlierDraftCount,
  returnToEarlierDraft,
  saveCurrentDraft,
} from "../lib/playground-drafts.js";
import { go } from "../lib/routes.js";
import { action, actionForm } from "../parts/actions.js";
import { heading, idLink, notice, select } from "../parts/blocks.js";
import { editor } from "../parts/editor.js";
import { EXAMPLES } from "../parts/examples.js";
import { Outcome } from "../parts/playground-outcome.js";
import { PROGRAM_FIELDS, requestFields } from "../parts/request-fields.js";

const ALWAYS_SHOWN = ["stdin", "context", "limits.timeout_ms", "limits.memory_mb", "environment"];
// A session's call takes its other limits and its environment from the session.
const ALWAYS_SHOWN_FOR_A_CALL = ["stdin", "context", "limits.timeout_ms"];

export function openInPlayground(job, request) {
  const session = job.session_id ? { session: job.session_id } : {};
  beginDraft({ ...request, ...session }, { id: job.id, limits: job.limits });
  go("playground");
}

/** A request may name its language by an alias, in any letter case, or not at all. */
function languageOf(request, languages) {
  const given = (request.language ?? "python").toLowerCase();
  return languages.find(({ name, aliases }) => [name, ...aliases].includes(given))?.name ?? given;
}

/** Returns the limits that the opened job had by default, and that are no longer the defaults. */
function changedDefaults({ job, request }) {
  if (!job || request.session || !caller.defaults) return [];
  const isChanged = ([name, value]) =>
    value && !request.limits?.[name] && value !== caller.defaults[name];
  return Object.entries(job.limits).filter(isChanged);
}

class Playground {
  #languages;
  #outcome;
  #showDefaults;
  #notes = h("div.slot");
  #contents = h("div.program");
  #form = actionForm("form.card", (button) => this.#submit(button), this.#contents);

  constructor(languages, signal) {
    this.#languages = languages;
    this.#outcome = new Outcome(signal);
    if (!currentDraft()) beginDraft(structuredClone(Object.values(EXAMPLES)[0]));
    this.#draw();
    whenCallerChanges(signal, () => {
      this.#showDefaults();
      this.#drawNotes();
    });
    this.nodes = [this.#notes, h("div.halves", this.#form, this.#outcome.node)];
  }

  #submit(button) {
    const { request } = currentDraft();
    return button.value === "run" ? this.#outcome.run(request) : this.#outcome.analyse(request);
  }

  #noteEdit = () => {
    currentDraft().isEdited = true;
    this.#form.elements.examples.value = "";
    this.#drawNotes();
  };

  /** Draws the draft anew, and puts the focus on the control that matches `selector`. */
  #draw(selector) {
    const draft = currentDraft();
    const { request } = draft;
    const language = languageOf(request, this.#languages);
    const setCode = (code) => {
      request.code = code;
      this.#noteEdit();
    };
    const [fields, showDefaults] = requestFields({
      draft,
      always: request.session ? ALWAYS_SHOWN_FOR_A_CALL : ALWAYS_SHOWN,
      offered: PROGRAM_FIELDS,
      // A call's limits default to its session's own, which are not the key's.
      defaults: () => ({
        limits: request.session ? {} : caller.defaults,
        analysis: caller.analysis,
      }),
      onChange: this.#noteEdit,
    });
    this.#showDefaults = showDefaults;
    fill(
      this.#contents,
      this.#header(language),
      editor(
        { "aria-label": "Program", placeholder: "Write a program here." },
        request.code,
        setCode,
      ),
      fields,
    );
    this.#drawNotes();
    if (selector) this.#form.querySelector(selector).focus();
  }

  #header(language) {
    const languages = new Map([[language, `${language} (not installed)`]]);
    const installed = this.#languages.map(({ name }) => name);
    if (installed.includes(language)) languages.clear();
    for (const name of installed) languages.set(name, name);
    const examples = Object.keys(EXAMPLES).filter((name) =>
      installed.includes(EXAMPLES[name].language),
    );
    const { request, isEdited } = currentDraft();
    const shown = !isEdited && examples.find((name) => EXAMPLES[name].code === request.code);
    return h(
      "header",
      select(
        { id: "language", "aria-label": "Language", onchange: this.#chooseLanguage },
        [...languages],
        language,
      ),
      select(
        { id: "examples", "aria-label": "Examples", onchange: this.#chooseExample },
        [["", "Examples…"], ...examples.map((name) => [name, name])],
        shown,
      ),
      // Run comes first because Enter in a field presses the first button.
      h(
        "div.end.reversed",
        h("button.primary", { value: "run", title: "Ctrl+Enter" }, "Run"),
        h("button", { value: "analyse", title: "Ctrl+Shift+Enter" }, "Analyse"),
      ),
    );
  }

  #chooseExample = ({ target }) => {
    if (!target.value) return;
    beginDraft(structuredClone(EXAMPLES[target.value]));
    this.#draw("#examples");
  };

  // An untouched example would only fail in another language. What the user wrote or opened stays.
  #chooseLanguage = ({ target: { value: language } }) => {
    const draft = currentDraft();
    if (draft.isEdited || draft.job) {
      draft.request.language = language;
      return this.#noteEdit();
    }
    const example = Object.values(EXAMPLES).find((each) => each.language === language);
    beginDraft(structuredClone(example ?? { language, code: "" }));
    this.#draw("#language");
  };

  #drawNotes() {
    const draft = currentDraft();
    const missing = missingSecrets(draft.request).join(", ") || null;
    const tooLarge = "The browser has no room for your drafts, so a reload would lose work.";
    refresh(
      this.#notes,
      !saveCurrentDraft() && notice("warn", "Not saved", tooLarge),
      this.#originNote(draft),
      missing && notice("warn", "Secret values are not kept", `Type again, or remove: ${missing}.`),
      this.#wayBack(),
    );
    this.#outcome.compareWith(draft.request);
  }

  #originNote(draft) {
    const { job, request } = draft;
    if (!job && !request.session) return null;
    const changed = changedDefaults(draft);
    const adopt = () => {
      const { request: latest } = currentDraft();
      latest.limits = { ...latest.limits, ...Object.fromEntries(changed) };
      this.#draw("textarea");
    };
    return notice(
      "plain",
      job ? "Opened" : "In a session",
      job && [
        "This is the request of ",
        idLink("jobs", job.id),
        draft.isEdited ? ", edited. " : ". ",
      ],
      request.session && [
        "It runs in ",
        idLink("sessions", request.session),
        ", with the variables, files and settings that the session has now. ",
      ],
      changed.length > 0 && [
        `That job had other default limits: ${changed.map((pair) => pair.join(" ")).join(", ")}. `,
        action("button.link", "Use those", adopt),
      ],
    );
  }

  #wayBack() {
    const count = earlierDraftCount();
    const goBack = () => {
      returnToEarlierDraft();
      this.#draw("textarea");
    };
    const kept = `${format.plural(count, "earlier draft")} of yours. `;
    return (
      count > 0 && notice("plain", "Set aside", kept, action("button.link", "Bring back", goBack))
    );
  }
}

export async function playgroundPage({ signal }) {
  const { items } = await api("/languages", { query: { limit: 1000 }, signal });
  return [heading("Playground"), new Playground(items, signal).nodes];
}
