// One job, followed until it ends. Pages arrange its parts as they like.
import { api, apiText } from "../lib/api.js";
import { fill, h, refresh } from "../lib/dom.js";
import { parseExact } from "../lib/exact-json.js";
import { failedLine } from "../lib/failed-line.js";
import * as format from "../lib/format.js";
import { poll, streamEvents } from "../lib/live.js";
import { action } from "./actions.js";
import { badge, card, meter, notice, status, toneOf } from "./blocks.js";
import { codeView, revealed } from "./code.js";
import { jobFiles } from "./file-list.js";
import { OutputView } from "./output.js";
import { textBlock } from "./results.js";
import { table } from "./table.js";
import { ToolCalls } from "./tool-calls.js";
import { toolHistoryCard } from "./tool-history.js";
import { verdictBadges, verdictDetails } from "./verdict.js";

const QUEUED_POLL_MS = 500;
// Most runs end within this, and are then shown at once with no stream.
const FIRST_WAIT_MS = 250;

const CONNECTION_COLUMNS = [
  { title: "Host", kind: "wide whole", cell: ({ host, port }) => `${host}:${port}` },
  { title: "Count", kind: "figure", cell: ({ count }) => String(count) },
  { title: "Sent", kind: "figure", cell: ({ bytes_sent }) => format.size(bytes_sent) },
  { title: "Received", kind: "figure", cell: ({ bytes_received }) => format.size(bytes_received) },
];

function usageMeters({ usage, limits }) {
  const memoryLimit = limits.memory_mb * format.MEGABYTE;
  // Waiting for a core or for a tool does not count toward the time limit.
  const chargedMs = usage.wall_ms - (usage.cpu_wait_ms ?? 0) - (usage.tool_wait_ms ?? 0);
  return [
    meter("Time", Math.max(chargedMs, 0), limits.timeout_ms, format.duration),
    meter("CPU", usage.cpu_ms, limits.cpu_ms, format.duration),
    "memory_bytes" in usage && meter("Memory now", usage.memory_bytes, memoryLimit, format.size),
    meter("Peak memory", usage.peak_memory_bytes, memoryLimit, format.size),
    "compile_ms" in usage && meter("Compiling", usage.compile_ms, null, format.duration),
    meter("Waited in the queue", usage.queue_ms, null, format.duration),
    usage.cpu_wait_ms >= 1 && meter("Waited for a core", usage.cpu_wait_ms, null, format.duration),
    "tool_wait_ms" in usage && meter("Waited for tools", usage.tool_wait_ms, null, format.duration),
  ];
}

function denialView({ kind, target, count, hint }) {
  const times = count > 1 && h("span.faint", `${format.number(count)} times`);
  return h(
    "div.denial",
    h("p", badge(kind, "warn"), h("code", revealed(target)), times),
    h("p.soft", hint),
  );
}

function errorNotice({ status: state, error }) {
  const title = error.type === state ? format.words(state) : error.type;
  const hint = error.hint && h("p.soft", error.hint);
  return notice(
    toneOf(state),
    title,
    error.message,
    error.line && h("span.soft", ` (line ${error.line})`),
    hint,
  );
}

function mismatchNotice({ line, expected, got }) {
  const quoted = (text) => h("code", revealed(JSON.stringify(text)));
  const difference = ["expected ", quoted(expected), ", got ", quoted(got)];
  return notice(toneOf("failed"), "Wrong output", `Line ${line}: `, difference);
}

function notices(job) {
  return [
    job.error && !job.error.line && errorNotice(job),
    job.passed && notice(toneOf("succeeded"), "Passed", "The output is as expected."),
    job.mismatch && mismatchNotice(job.mismatch),
    job.passed === false &&
      !job.mismatch &&
      notice("bad", "Not passed", "The program did not succeed."),
    job.warnings.map(({ code, message }) => notice("warn", format.words(code), message)),
    job.compile_output && notice("plain", "The compiler said", textBlock(job.compile_output)),
  ];
}

export class JobView {
  #job;
  #request;
  #onChange;
  #output = new OutputView();
  #toolCalls;

  status = h("span", { role: "status" });
  notices = h("div.slot");
  exception = h("div.slot"); // This repeats the exception that `source` marks.
  source = h("div");
  output = this.#output.node;
  files = h("div.slot");
  denials = h("div.slot");
  connections = h("div.slot");
  toolHistory = h("div.slot");
  usage = h("div.slot");
  verdict = h("div.slot");

  /** `onChange` gets the job, and whether `source` marks anything. */
  constructor(job, request, signal, { onChange, cancelLabel = "Cancel" }) {
    this.#request = request;
    this.#onChange = onChange;
    this.#toolCalls = new ToolCalls(job, signal);
    this.toolCalls = this.#toolCalls.node;
    this.cancel = action("button.danger", cancelLabel, () => this.#cancel());
    this.#show(job);
    poll(signal, (given) => this.#follow(given), QUEUED_POLL_MS);
  }

  /** Returns whether there is more to follow. */
  async #follow(signal) {
    if (this.#job.status === "running") await this.#stream(signal);
    if (!this.#job.finished_at) this.#show(await api(`/jobs/${this.#job.id}`, { signal }));
    return !this.#job.finished_at;
  }

  #stream(signal) {
    const denials = new Map();
    const { live } = this.#output;
    let isFirst = true; // A stream replays from the start, so it replaces what is shown.
    const addTo =
      (name) =>
      ({ text }) => {
        if (this.#job.finished_at) return;
        if (isFirst) live.set([]);
        isFirst = false;
        live.add(name, text);
      };
    return streamEvents(
      this.#job,
      {
        stdout: addTo("stdout"),
        stderr: addTo("stderr"),
        tail: (tails) => this.#job.finished_at || live.setTails(tails),
        usage: (usage) => this.#showProgress({ usage }),
        denial: (denial) => {
          denials.set(`${denial.kind} ${denial.target}`, denial);
          this.#showProgress({ denials: [...denials.values()] });
        },
        tool_call: (call) => this.#toolCalls.add(call),
        done: (job) => this.#show(job),
      },
      signal,
    );
  }

  async #cancel() {
    this.#show(await api(`/jobs/${this.#job.id}/cancel`, { method: "POST" }));
  }

  #showProgress(news) {
    if (this.#job.finished_at) return;
    Object.assign(this.#job, news);
    this.#drawProgress();
  }

  #drawProgress() {
    const { denials, started_at } = this.#job;
    refresh(this.usage, started_at && card("Usage", usageMeters(this.#job)));
    refresh(this.denials, denials.length > 0 && card("Denials", denials.map(denialView)));
  }

  #show(job) {
    if (this.#job?.finished_at) return; // A late answer may be out of date.
    this.#job = job;
    const { analysis, connections, files, tool_history } = job;
    const marks = { findings: analysis?.findings ?? [], error: failedLine(job, this.#request) };
    this.cancel.hidden = Boolean(job.finished_at);
    this.#output.show(job);
    this.#toolCalls.show(job);
    refresh(this.status, status(job.status));
    refresh(this.notices, notices(job));
    refresh(this.exception, job.error?.line && errorNotice(job));
    refresh(this.source, codeView(this.#request.code, job.language, marks));
    refresh(
      this.verdict,
      analysis && card(["Verdict", verdictBadges(analysis)], verdictDetails(analysis)),
    );
    fill(this.files, files.length > 0 && card("Files", jobFiles(job)));
    fill(
      this.connections,
      connections.length > 0 && card("Connections", table(CONNECTION_COLUMNS, connections)),
    );
    fill(this.toolHistory, tool_history && toolHistoryCard(tool_history));
    this.#drawProgress();
    this.#onChange(job, marks.findings.length > 0 || Boolean(marks.error));
  }
}

/** Resolves to the request that made a job. */
export const readRequest = async (id, signal) =>
  parseExact(await apiText(`/jobs/${id}/request`, { signal }));

/** Resolves to [job, request]. */
export function readJob(id, signal) {
  return Promise.all([api(`/jobs/${id}`, { signal }), readRequest(id, signal)]);
}

/** Submits a job, in a session if one is given. It is asynchronous so that it can be watched. */
export async function startJob(session, body, signal) {
  const path = session ? `/sessions/${encodeURIComponent(session)}/execute` : "/execute";
  const accepted = await api(path, { body: { ...body, async: true }, signal });
  const query = { wait_ms: FIRST_WAIT_MS };
  // The job exists whatever becomes of this, and its view will ask again.
  return api(`/jobs/${accepted.id}`, { query, signal }).catch(() => accepted);
}
