// One job, followed until it ends. Pages arrange its parts as they like.
import { api } from "../lib/api.js";
import { fill, h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll, streamEvents } from "../lib/live.js";
import { isFinished } from "../lib/recent-jobs.js";
import { action, badge, card, meter, notice, status, toneOf } from "./blocks.js";
import { codeView } from "./code.js";
import { jobFiles, resultView, StreamView } from "./output.js";
import { table } from "./table.js";
import { verdictBadges, verdictDetails } from "./verdict.js";

const QUEUED_POLL_MS = 500;
const SILENCE = {
  queued: "Waiting for its turn.",
  running: "Nothing yet.",
  blocked: "Nothing ran.",
};

const CONNECTION_COLUMNS = [
  { title: "Host", kind: "wide", cell: ({ host, port }) => `${host}:${port}` },
  { title: "Count", kind: "figure", cell: ({ count }) => String(count) },
  { title: "Sent", kind: "figure", cell: ({ bytes_sent }) => format.size(bytes_sent) },
  { title: "Received", kind: "figure", cell: ({ bytes_received }) => format.size(bytes_received) },
];

function usageMeters({ usage, limits }) {
  const memoryLimit = limits.memory_mb * format.MEGABYTE;
  return [
    meter("Time", usage.wall_ms, limits.timeout_ms, format.duration),
    meter("CPU", usage.cpu_ms, limits.cpu_ms, format.duration),
    "memory_bytes" in usage && meter("Memory now", usage.memory_bytes, memoryLimit, format.size),
    meter("Peak memory", usage.peak_memory_bytes, memoryLimit, format.size),
    "compile_ms" in usage && meter("Compiling", usage.compile_ms, null, format.duration),
    meter("Waited", usage.queue_ms, null, format.duration),
  ];
}

function denialView({ kind, target, count, hint }) {
  const times = count > 1 && h("span.faint", `${format.number(count)} times`);
  return h("div.denial", h("p", badge(kind, "warn"), h("code", target), times), h("p.soft", hint));
}

function errorNotice({ status: state, error }) {
  return notice(
    toneOf(state),
    error.type === state ? format.words(state) : error.type,
    error.message,
  );
}

function mismatchNotice({ line, expected, got }) {
  const difference = `expected ${JSON.stringify(expected)}, got ${JSON.stringify(got)}`;
  return notice(toneOf("failed"), "Wrong output", `Line ${line}: ${difference}`);
}

function notices(job) {
  return [
    job.error && !job.error.line && errorNotice(job),
    job.passed && notice(toneOf("succeeded"), "Passed", "The output is as expected."),
    job.mismatch && mismatchNotice(job.mismatch),
    job.warnings.map(({ code, message }) => notice("warn", format.words(code), message)),
  ];
}

export class JobView {
  #job;
  #code;
  #onChange;
  #streams = { stdout: new StreamView("stdout"), stderr: new StreamView("stderr") };
  #results = h("div.results");
  #silence = h("p.silence.faint");

  status = h("span", { role: "status" });
  cancel = action("button.danger", "Cancel", () => this.#cancel());
  notices = h("div.slot");
  exception = h("div.slot"); // This repeats the exception that `source` marks.
  source = h("div");
  output = h(
    "div.output",
    this.#streams.stdout.node,
    this.#streams.stderr.node,
    this.#results,
    this.#silence,
  );
  files = h("div.slot");
  denials = h("div.slot");
  connections = h("div.slot");
  usage = h("div.slot");
  verdict = h("div.slot");

  constructor(job, code, signal, onChange = () => {}) {
    this.#code = code;
    this.#onChange = onChange;
    this.#show(job);
    poll(signal, () => this.#follow(signal), QUEUED_POLL_MS);
  }

  /** Returns whether there is more to follow. */
  async #follow(signal) {
    if (this.#job.status === "running") await this.#stream(signal);
    if (!isFinished(this.#job)) this.#show(await api(`/jobs/${this.#job.id}`, { signal }));
    return !isFinished(this.#job);
  }

  #stream(signal) {
    const denials = new Map();
    const outputHandler = (view) => {
      let isFirst = true; // A stream replays from the start, so it replaces what is shown.
      return ({ text }) => {
        if (isFinished(this.#job)) return;
        if (isFirst) view.set("");
        isFirst = false;
        view.add(text);
      };
    };
    return streamEvents(
      this.#job,
      {
        stdout: outputHandler(this.#streams.stdout),
        stderr: outputHandler(this.#streams.stderr),
        usage: (usage) => this.#showProgress({ usage }),
        denial: (denial) => {
          denials.set(`${denial.kind} ${denial.target}`, denial);
          this.#showProgress({ denials: [...denials.values()] });
        },
        done: (job) => this.#show(job),
      },
      signal,
    );
  }

  async #cancel() {
    this.#show(await api(`/jobs/${this.#job.id}/cancel`, { method: "POST" }));
  }

  #showProgress(news) {
    if (isFinished(this.#job)) return;
    Object.assign(this.#job, news);
    this.#drawProgress();
  }

  #drawProgress() {
    const { denials, started_at } = this.#job;
    refresh(this.usage, started_at && card("Usage", usageMeters(this.#job)));
    refresh(this.denials, denials.length > 0 && card("Denials", denials.map(denialView)));
  }

  #show(job) {
    if (this.#job && isFinished(this.#job)) return; // A late answer may be out of date.
    this.#job = job;
    const { analysis, error } = job;
    this.cancel.hidden = isFinished(job);
    this.#silence.textContent = SILENCE[job.status] ?? "No output.";
    for (const [name, view] of Object.entries(this.#streams))
      view.set(job[name], job[`${name}_truncated`]);
    refresh(this.status, status(job.status));
    refresh(this.notices, notices(job));
    refresh(this.exception, error?.line && errorNotice(job));
    refresh(
      this.source,
      codeView(this.#code, job.language, { findings: analysis?.findings, error }),
    );
    refresh(
      this.verdict,
      analysis && card(["Verdict", verdictBadges(analysis)], verdictDetails(analysis)),
    );
    fill(this.#results, job.results.map(resultView));
    fill(this.files, job.files.length > 0 && card("Files", jobFiles(job)));
    fill(
      this.connections,
      job.connections.length > 0 && card("Connections", table(CONNECTION_COLUMNS, job.connections)),
    );
    this.#drawProgress();
    this.#onChange(job);
  }
}

/** Resolves to [job, request], where the request is the one that made the job. */
export function readJob(id, signal) {
  return Promise.all([api(`/jobs/${id}`, { signal }), api(`/jobs/${id}/request`, { signal })]);
}
