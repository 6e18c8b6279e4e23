// The caller's recent jobs, cut down to what the charts need. Any key that has jobs can read them.
import { api, now } from "./api.js";

const PAGE_SIZE = 1000;
const MAX_KEPT = 20_000;
// Updates overlap by this much, for the clocks' difference and for jobs still being stored.
const OVERLAP_MS = 5000;

export const isFinished = (job) => job.status !== "queued" && job.status !== "running";

function sampleOf(job) {
  return {
    at: Date.parse(job.created_at),
    status: job.status,
    action: job.analysis?.action,
    wallMs: job.started_at && isFinished(job) ? job.usage.wall_ms : null,
  };
}

export class RecentJobs {
  #byId = new Map(); // The oldest job comes first.
  #updatedAfter = null;
  /** Jobs from before this time may be missing. */
  completeSince = 0;

  get samples() {
    return [...this.#byId.values()];
  }

  async update(signal) {
    const askedAt = now();
    const query = { limit: PAGE_SIZE, updated_after: this.#updatedAfter };
    const { items, next } = await api("/jobs", { query, signal });
    this.#updatedAfter = new Date(askedAt - OVERLAP_MS).toISOString();
    if (next && items.length) this.#noteOverflow(items.at(-1));
    for (const job of items.reverse()) this.#byId.set(job.id, sampleOf(job));
    this.#dropOldest();
  }

  #noteOverflow(oldest) {
    if (!this.#byId.has(oldest.id)) this.completeSince = Date.parse(oldest.created_at);
    // The end of an older job may have been on the page that was not read.
    for (const [id, sample] of this.#byId) if (!isFinished(sample)) this.#byId.delete(id);
  }

  #dropOldest() {
    for (const [id, { at }] of this.#byId) {
      if (this.#byId.size <= MAX_KEPT) return;
      this.#byId.delete(id);
      this.completeSince = Math.max(this.completeSince, at);
    }
  }
}
