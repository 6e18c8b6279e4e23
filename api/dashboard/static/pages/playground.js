// Write a program, and analyse or run it.
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go } from "../lib/routes.js";
import { card, empty, field, hashLink, heading, idLink, notice, select } from "../parts/blocks.js";
import { codeView } from "../parts/code.js";
import { editor } from "../parts/editor.js";
import { EXAMPLES } from "../parts/examples.js";
import { JobView } from "../parts/job-view.js";
import { verdictBadges, verdictDetails } from "../parts/verdict.js";

// Most runs end within this, and are then shown at once with no stream.
const FIRST_WAIT_MS = 250;

// The draft is an /execute body. Members with no form field, such as files, are sent unchanged.
let draft = Object.values(EXAMPLES)[0];

export function openInPlayground(request) {
  draft = request;
  go("playground");
}

function readForm(form) {
  const { timeout_ms, memory_mb, environment, ...texts } = Object.fromEntries(new FormData(form));
  const limits = {
    ...draft.limits,
    timeout_ms: Number(timeout_ms) || null,
    memory_mb: Number(memory_mb) || null,
  };
  draft = { ...draft, ...texts, environment: environment || null, limits };
}

async function analyse(body, signal) {
  const analysis = await api("/analyze", { body, signal });
  return [
    card(["Verdict", hashLink(analysis.sha256), verdictBadges(analysis)], verdictDetails(analysis)),
    card("Findings", codeView(body.code, analysis.language, analysis)),
  ];
}

async function run(body, signal) {
  const accepted = await api("/execute", { body: { ...body, async: true }, signal });
  const { id } = accepted;
  const query = { wait_ms: FIRST_WAIT_MS };
  const job = await api(`/jobs/${id}`, { query, signal }).catch(() => accepted); // The view retries.
  const marked = h("div.slot");
  const view = new JobView(job, body.code, signal, ({ analysis, error }) => {
    marked.hidden = !analysis?.findings.length && !error?.line;
  });
  return [
    card(["Output", idLink("jobs", id), h("div.end", view.cancel, view.status)], view.output),
    view.notices,
    fill(marked, card("Findings", view.source)),
    view.denials,
    view.connections,
    view.files,
    h("div.halves", view.usage, view.verdict),
  ];
}

function settings(caller) {
  const limit = (name) =>
    h("input", {
      name,
      type: "number",
      min: 1,
      value: draft.limits?.[name],
      placeholder: caller.defaults[name],
    });
  const carried = ["files", "args", "env", "metadata"].filter(
    (name) => Object.keys(draft[name] ?? {}).length,
  );
  return h(
    "div.settings",
    field("Standard input", h("textarea.mono", { name: "stdin", rows: 2 }, draft.stdin)),
    field(
      "Why it is run, for the model",
      h("textarea", { name: "context", rows: 2 }, draft.context),
    ),
    field("Timeout (ms)", limit("timeout_ms")),
    field("Memory (MB)", limit("memory_mb")),
    field(
      "Environment",
      h("input", { name: "environment", value: draft.environment, placeholder: "none" }),
    ),
    carried.length > 0 &&
      h("p.faint", `Also sent, from the job that was opened: ${carried.join(", ")}.`),
  );
}

function controls(languages, example, showExample, followLanguage) {
  const onchange = ({ target }) => target.value && showExample(target.value);
  const examples = Object.keys(EXAMPLES).filter((name) =>
    languages.includes(EXAMPLES[name].language),
  );
  return h(
    "header",
    select(
      { name: "language", "aria-label": "Language", onchange: followLanguage },
      languages.map((name) => [name, name]),
      draft.language,
    ),
    select(
      { id: "examples", "aria-label": "Examples", onchange },
      [["", "Examples…"], ...examples.map((name) => [name, name])],
      example,
    ),
    // Run comes first because Enter in a field presses the first button.
    h(
      "div.end.reversed",
      h("button.primary", { value: "run", title: "Ctrl+Enter" }, "Run"),
      h("button", { value: "analyse", title: "Ctrl+Shift+Enter" }, "Analyse"),
    ),
  );
}

function submitOnControlEnter(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  const form = event.currentTarget;
  form.requestSubmit(form.querySelector(`button[value=${event.shiftKey ? "analyse" : "run"}]`));
}

export async function playgroundPage({ caller, signal }) {
  const languages = (await api("/languages", { signal })).items.map(({ name }) => name);
  const outcome = h(
    "div.stack",
    h("div.card", empty("Analyse judges the program and never runs it. Run does both.")),
  );
  let attempt = new AbortController();
  signal.addEventListener("abort", () => attempt.abort());

  async function onsubmit(event) {
    event.preventDefault();
    attempt.abort();
    const own = (attempt = new AbortController());
    readForm(form);
    outcome.ariaBusy = "true";
    const perform = event.submitter.value === "run" ? run : analyse;
    const nodes = await perform(draft, own.signal).catch((error) =>
      notice("bad", "Refused", error.message),
    );
    if (own.signal.aborted) return;
    outcome.ariaBusy = null;
    fill(outcome, nodes).firstChild.scrollIntoView({ block: "nearest" });
  }

  const form = h("form.card", {
    onsubmit,
    oninput: () => readForm(form),
    onkeydown: submitOnControlEnter,
  });
  const draw = (example) =>
    fill(
      form,
      controls(languages, example, showExample, followLanguage),
      editor("code", draft.code),
      settings(caller),
    );
  function showExample(name) {
    draft = EXAMPLES[name];
    draw(name).elements.examples.focus();
  }
  // An untouched example would only fail in another language. Code that the user wrote stays.
  function followLanguage({ target }) {
    const name = Object.keys(EXAMPLES).find((each) => EXAMPLES[each].language === target.value);
    if (!name || !Object.values(EXAMPLES).some(({ code }) => code === draft.code)) return;
    const { code, stdin } = EXAMPLES[name];
    draft = { ...draft, code, stdin };
    draw(name).elements.language.focus();
  }
  return [heading("Playground"), h("div.halves", draw(), outcome)];
}
