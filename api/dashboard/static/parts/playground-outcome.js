// What came of the playground's last request, marked as stale once the draft differs from that.
import { api } from "../lib/api.js";
import { caller } from "../lib/caller.js";
import { fill, h, refresh } from "../lib/dom.js";
import { card, empty, hashLink, idLink, notice } from "./blocks.js";
import { codeView } from "./code.js";
import { JobView, startJob } from "./job-view.js";
import { verdictBadges, verdictDetails } from "./verdict.js";

const FAILURE_TITLES = {
  0: "No answer",
  400: "Invalid request",
  403: "Not allowed",
  404: "Not found",
  409: "Not possible now",
  413: "Too large",
  429: "Busy",
  503: "Unavailable",
};

function failureNotice(error, wasRun) {
  const mayHaveRun = wasRun && (error.status === 0 || error.status >= 500);
  const title = FAILURE_TITLES[error.status] ?? "Error";
  const advice = mayHaveRun && " The program may have run all the same; Jobs would list it.";
  return h("div", { role: "alert" }, notice("bad", title, error.message, advice));
}

/** Members change places as they are cleared and typed again, and a restart may change the mode. */
function fingerprint(request) {
  const sorted = (object) => Object.entries(object ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  const analysis = request.analysis ?? caller.analysis;
  return JSON.stringify(sorted({ ...request, analysis, limits: sorted(request.limits) }));
}

export class Outcome {
  #staleNote = h("div.slot", { "aria-live": "polite" });
  #shown = h(
    "div.stack",
    h("div.card", empty("Analyse judges the program and never runs it. Run does both.")),
  );
  #attempt = new AbortController();
  #sent = null; // This is the fingerprint of the request that is shown.
  #latest = null;
  #isRunning = false;

  node = h("div.stack", this.#staleNote, this.#shown);

  constructor(signal) {
    signal.addEventListener("abort", () => this.#attempt.abort());
  }

  compareWith(request) {
    this.#latest = request;
    const isStale = this.#sent !== null && this.#sent !== fingerprint(request);
    const message = "The request has changed since this answer. Analyse or run it again.";
    this.#shown.classList.toggle("stale", isStale);
    refresh(this.#staleNote, isStale && notice("warn", "Stale", message));
  }

  analyse(request) {
    return this.#show(request, false, async ({ session, ...body }, signal) => {
      const analysis = await api("/analyze", { body, signal });
      return [
        card(
          ["Verdict", hashLink(analysis.sha256), verdictBadges(analysis)],
          verdictDetails(analysis),
        ),
        card("Findings", codeView(body.code, analysis.language, analysis)),
      ];
    });
  }

  run(request) {
    if (this.#isRunning && this.#sent === fingerprint(request)) {
      throw new Error("It was not run again, because the same request had not ended.");
    }
    return this.#show(request, true, async ({ session, ...body }, signal) => {
      const job = await startJob(session, body, signal);
      const marked = h("div.slot");
      const view = new JobView(job, body, signal, {
        onChange: (latest, hasMarks) => {
          marked.hidden = !hasMarks;
          if (!signal.aborted) this.#isRunning = !latest.finished_at;
        },
      });
      return [
        view.toolCalls,
        card(
          ["Output", idLink("jobs", job.id), h("div.end", view.cancel, view.status)],
          view.output,
        ),
        view.exception,
        view.notices,
        fill(marked, card("Findings", view.source)),
        view.toolHistory,
        view.denials,
        view.connections,
        view.files,
        h("div.halves", view.usage, view.verdict),
      ];
    });
  }

  async #show(request, isRun, perform) {
    this.#attempt.abort();
    const { signal } = (this.#attempt = new AbortController());
    const sent = fingerprint(request);
    this.#isRunning = false;
    this.#shown.ariaBusy = "true";
    const nodes = await perform(request, signal).catch((error) => failureNotice(error, isRun));
    if (signal.aborted) return;
    this.#shown.ariaBusy = null;
    this.#sent = sent;
    fill(this.#shown, nodes);
    this.compareWith(this.#latest);
    this.#shown.querySelector(".card, .notice").scrollIntoView({ block: "nearest" });
  }
}
