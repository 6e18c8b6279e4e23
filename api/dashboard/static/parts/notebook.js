// A session's calls in their order, each with its output and results, and a cell for the next one.
import { api } from "../lib/api.js";
import { forgetDraft, loadDraft, saveDraft } from "../lib/drafts.js";
import { fill, h, keyedList } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { action, actionForm } from "./actions.js";
import { idLink, select, status } from "./blocks.js";
import { codeView } from "./code.js";
import { editor } from "./editor.js";
import { growingList } from "./item-list.js";
import { JobView, readJob, readRequest, startJob } from "./job-view.js";

const CALLS_AT_A_TIME = 20;
const SESSION_LANGUAGES = ["python", "javascript", "typescript", "bash"];

/**
 * Returns a function that takes tasks, and runs them one at a time, the latest first. Under a low
 * rate limit the newest cell then shows at once, and the user's next request has no queue to wait in.
 */
function latestFirst(signal) {
  const waiting = [];
  let isWorking = false;
  const work = async () => {
    while (waiting.length) {
      const task = waiting.pop();
      await poll(signal, () => task().then(() => false)); // This tries until the service answers.
    }
    isWorking = false;
  };
  return (task) => {
    waiting.push(task);
    if (!isWorking) queueMicrotask(work);
    isWorking = true;
  };
}

/** A call that waits is not followed: the list of calls tells when it starts. */
function callCard(summary, signal, load) {
  const header = (...state) =>
    h("header", idLink("jobs", summary.id), h("span.faint", summary.language), h("div.end", state));
  const cell = h("section.card.call", header(status(summary.status)));
  const showWaiting = async () => {
    const { code } = await readRequest(summary.id, signal);
    const cancel = action("button.danger", "Cancel", () =>
      api(`/jobs/${summary.id}/cancel`, { method: "POST" }),
    );
    fill(cell, header(cancel, status("queued")), codeView(code, summary.language));
  };
  const showStarted = async () => {
    const [job, request] = await readJob(summary.id, signal);
    const took = h("span.faint");
    const onChange = ({ started_at, finished_at, usage }) => {
      took.textContent = started_at && finished_at ? format.duration(usage.wall_ms) : "";
    };
    const view = new JobView(job, request, signal, { onChange, cancelLabel: "Interrupt" });
    const { source, output, toolCalls, notices, toolHistory, denials, connections } = view;
    fill(
      cell,
      header(view.cancel, took, view.status),
      source,
      output,
      toolCalls,
      notices,
      toolHistory,
      denials,
      connections,
    );
  };
  load(summary.status === "queued" ? showWaiting : showStarted);
  return cell;
}

/** Returns {nodes, reload}. `onCalls` gets the calls at each reload. */
export function callList(id, signal, onCalls) {
  const calls = h("div.slot");
  const load = latestFirst(signal);
  const showCalls = keyedList(calls, {
    keyOf: (job) => `${job.id} ${job.status === "queued"}`, // A call is read again once it starts.
    create: (job) => callCard(job, signal, load),
  });
  const { more, reload } = growingList({
    path: "/jobs",
    query: { session_id: id },
    step: CALLS_AT_A_TIME,
    moreLabel: "Show earlier calls",
    show: (items) => {
      showCalls(items.toReversed());
      onCalls(items);
    },
  });
  return { nodes: [more, calls], reload };
}

/** `onStart` gets each job that the cell starts. */
export function nextCell(id, installed, signal, onStart) {
  const draft = loadDraft(id) ?? { language: "python", code: "" };
  const update = (news) => {
    if (!saveDraft(id, Object.assign(draft, news))) forgetDraft(id);
  };
  const slot = h("div");
  const attributes = {
    "aria-label": "Next cell",
    placeholder: "Ctrl+Enter runs this cell.",
    required: true,
  };
  const drawEditor = () =>
    fill(
      slot,
      editor(attributes, draft.code, (code) => update({ code })),
    );
  const run = async () => {
    const body = { ...draft };
    const job = await startJob(id, body, signal);
    // What was typed meanwhile is not thrown away.
    if (draft.code === body.code) {
      update({ code: "" });
      drawEditor().querySelector("textarea").focus();
    }
    await onStart(job);
  };
  const languages = SESSION_LANGUAGES.filter((name) => installed.includes(name));
  const onchange = ({ target }) => update({ language: target.value });
  const header = h(
    "header",
    select(
      { "aria-label": "Language", onchange },
      languages.map((name) => [name, name]),
      draft.language,
    ),
    h("div.end", h("button.primary", { title: "Ctrl+Enter" }, "Run")),
  );
  return actionForm("form.card.next-cell", run, header, drawEditor());
}

/** While the user writes in the cell, the nodes above it grow without pushing it out of sight. */
export function keepInView(cell, nodesAbove, signal) {
  let lastTop = Infinity; // It counts from the top of the page.
  const observer = new ResizeObserver(() => {
    const wasInView = lastTop > scrollY && lastTop < scrollY + innerHeight;
    if (wasInView && cell.matches(":focus-within")) cell.scrollIntoView({ block: "nearest" });
    lastTop = scrollY + cell.getBoundingClientRect().top;
  });
  for (const node of [...nodesAbove, cell]) observer.observe(node);
  signal.addEventListener("abort", () => observer.disconnect());
}
