// A session as a notebook, with its files, ports and snapshots. What this page asks by itself
// neither resumes a paused session nor keeps an idle one alive.
import { api, now } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { go, href } from "../lib/routes.js";
import { action, confirmed } from "../parts/actions.js";
import { card, empty, facts, heading, notice, ownerLink, status, tags } from "../parts/blocks.js";
import { callList, keepInView, nextCell } from "../parts/notebook.js";
import { SessionFiles } from "../parts/session-files.js";
import { portsCard } from "../parts/session-ports.js";
import { snapshotList } from "../parts/snapshot-list.js";

const RECENT_MS = 10_000;

function details(session) {
  const { environment, limits } = session;
  const labels = tags(session.metadata);
  const whenIdle = session.on_idle === "pause" ? "pauses" : "ends";
  return facts({
    Owner: session.owner && ownerLink(session.owner, "sessions"),
    Replica: session.node,
    Environment: environment && h("a", { href: href("environments", environment) }, environment),
    "Allowed hosts": session.network?.allow.join(", "),
    Secrets: session.secrets?.join(", "),
    Metadata: labels.length > 0 && labels,
    Created: format.moment(session.created_at),
    "Last used": format.moment(session.last_used_at),
    Paused: session.paused_at && format.moment(session.paused_at),
    Expires: session.expires_at && format.moment(session.expires_at),
    Ended: session.ended_at && format.moment(session.ended_at),
    "When idle": `${whenIdle} after ${format.duration(session.idle_timeout_ms)}`,
    "Time for a call": format.duration(limits.timeout_ms),
    "Memory limit": format.size(limits.memory_mb * format.MEGABYTE),
    "Disk limit": format.size(limits.disk_mb * format.MEGABYTE),
  });
}

function stateNotice({ status: state, end_reason }) {
  if (state === "ended") return notice("plain", "Ended", end_reason);
  return state === "paused" && notice("plain", "Paused", "Running a cell resumes it.");
}

/** `show` gets the session as a button has left it. */
function sessionButtons(path, show) {
  const afterAsking = (verb, consequence, act) => async () => {
    if (await confirmed(`${verb} this session?`, consequence, verb)) show(await act());
  };
  const pause = afterAsking(
    "Pause",
    "Its files and Python's variables are saved. Its processes end, and Node's variables are lost.",
    () => api(`${path}/pause`, { method: "POST" }),
  );
  const end = afterAsking("End", "Its variables and files will be gone. Its snapshots stay.", () =>
    api(path, { method: "DELETE" }),
  );
  const fork = async () => go("sessions", (await api(`${path}/fork`, { body: {} })).items[0].id);
  return {
    fork: action("button", "Fork session", fork),
    pause: action("button", "Pause session", pause),
    end: action("button.danger", "End session", end),
  };
}

class SessionPage {
  #id;
  #signal;
  #status;
  #changeCount = 0;
  #ownCall = null; // This is the id of this page's latest call, until that has ended.
  #parts = {
    state: h("span"),
    notice: h("div.slot"),
    news: h("div.slot", { "aria-live": "polite" }),
    about: h("div"),
    ports: h("div.slot"),
  };
  #noCalls = h("div.card", { hidden: true }, empty("No calls were made."));
  #portsPolling = new AbortController();
  #buttons;
  #files;
  #calls;
  #cell;
  #snapshots;

  constructor(session, languages, signal) {
    const { id } = session;
    [this.#id, this.#signal] = [id, signal];
    this.#buttons = sessionButtons(`/sessions/${id}`, this.#showChange);
    this.#files = new SessionFiles(id, signal);
    this.#calls = callList(id, signal, this.#noteCalls);
    this.#cell = nextCell(id, languages, signal, this.#noteStart);
    keepInView(this.#cell, this.#calls.nodes, signal);
    this.#snapshots = this.#snapshotsCard();
    if (session.status !== "ended") {
      const whileOpen = AbortSignal.any([signal, this.#portsPolling.signal]);
      this.#parts.ports.append(portsCard(id, whileOpen));
    }
    this.#show(session);
    poll(signal, (background) => this.#reload(background));
  }

  get nodes() {
    const { state, notice: note, news, about, ports } = this.#parts;
    return [
      heading(h("span.mono", this.#id), state, h("div.end", Object.values(this.#buttons))),
      note,
      h(
        "div.with-aside",
        h("div.stack", this.#calls.nodes, this.#noCalls, news, this.#cell),
        h("aside.stack", this.#files.node, this.#snapshots, ports, card("Details", about)),
      ),
    ];
  }

  #snapshotsCard() {
    const onRestore = async (session) => {
      this.#showChange(session);
      const message =
        "The calls above stay listed, but what they did after the snapshot is undone.";
      refresh(this.#parts.news, notice("plain", "Restored", message));
      await this.#files.update();
    };
    const query = { session_id: this.#id };
    const list = snapshotList({ query, whenEmpty: "None yet.", onRestore, signal: this.#signal });
    const take = action("button.take", "Take a snapshot", async () => {
      await api(`/sessions/${this.#id}/snapshots`, { body: {} });
      await list.reload();
    });
    return card(["Snapshots", take], list.nodes);
  }

  async #reload(signal) {
    const changesBefore = this.#changeCount;
    const session = await api(`/sessions/${this.#id}`, { signal });
    if (changesBefore === this.#changeCount) this.#show(session);
    await this.#calls.reload(signal);
  }

  #noteStart = (job) => {
    this.#ownCall = job.id;
    this.#changeCount++;
    refresh(this.#parts.news);
    return this.#reload(this.#signal);
  };

  #noteCalls = (calls) => {
    this.#noCalls.hidden = calls.length > 0 || this.#status !== "ended";
    const finishedAt = calls.find(({ id }) => id === this.#ownCall)?.finished_at;
    if (!finishedAt) return;
    this.#ownCall = null;
    // A tab that was hidden learns of the end late, and listing would then prolong the session.
    const isRecent = now() - Date.parse(finishedAt) < RECENT_MS;
    // The list says how old it is, so it stays true if this fails.
    if (isRecent && this.#status !== "ended") this.#files.update().catch(() => {});
  };

  #showChange = (session) => {
    this.#changeCount++;
    this.#show(session);
  };

  #show(session) {
    const hasEnded = (this.#status = session.status) === "ended";
    const { fork, pause, end } = this.#buttons;
    fork.hidden = end.hidden = this.#parts.ports.hidden = hasEnded;
    pause.hidden = hasEnded || session.status === "paused";
    // A cell that is being written stays, so that it can be copied.
    this.#cell.hidden = hasEnded && !this.#cell.querySelector("textarea").value;
    this.#snapshots.classList.toggle("of-ended-session", hasEnded);
    if (hasEnded) this.#portsPolling.abort();
    this.#files.show(session);
    refresh(this.#parts.state, status(session.status));
    refresh(this.#parts.notice, stateNotice(session));
    refresh(this.#parts.about, details(session));
  }
}

export async function sessionPage({ id, signal }) {
  const [session, { items }] = await Promise.all([
    api(`/sessions/${id}`, { signal }),
    api("/languages", { query: { limit: 1000 }, signal }),
  ]);
  return new SessionPage(
    session,
    items.map(({ name }) => name),
    signal,
  ).nodes;
}
