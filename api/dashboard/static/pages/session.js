// A session as a notebook: its calls in order, each with its output and results.
import { api, encodePath, request } from "../lib/api.js";
import { fill, h, keyedList, refresh, saveAs } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import {
  action,
  card,
  empty,
  facts,
  heading,
  idLink,
  notice,
  status,
  tags,
} from "../parts/blocks.js";
import { JobView, readJob } from "../parts/job-view.js";
import { fileTable } from "../parts/output.js";
import { pager } from "../parts/table.js";

const CALLS_A_PAGE = 20;
const FILES_SHOWN = 200;

function callCard(summary, signal) {
  const title = [idLink("jobs", summary.id), h("span.faint", summary.language)];
  const cell = h("section.card.call", h("header", title, h("div.end", status(summary.status))));
  const load = async () => {
    const [job, { code }] = await readJob(summary.id, signal);
    const took = h("span.faint");
    const view = new JobView(job, code, signal, ({ finished_at, usage }) => {
      took.textContent = finished_at ? format.duration(usage.wall_ms) : "";
    });
    const header = h("header", title, h("div.end", view.cancel, took, view.status));
    fill(cell, header, view.source, view.output, view.notices, view.denials, view.connections);
    return false;
  };
  if (summary.status !== "queued") poll(signal, load);
  return cell;
}

function details(session) {
  const { memory_mb, disk_mb, timeout_ms } = session.limits;
  const labels = tags(session.metadata);
  return facts({
    Environment: session.environment,
    "Allowed hosts": session.network?.allow.join(", ") || null,
    Metadata: labels.length > 0 && labels,
    Created: format.moment(session.created_at),
    "Last used": format.moment(session.last_used_at),
    Paused: session.paused_at && format.moment(session.paused_at),
    Ended: session.ended_at && format.moment(session.ended_at),
    "Idle limit": format.duration(session.idle_timeout_ms),
    "Time for a call": format.duration(timeout_ms),
    "Memory limit": format.size(memory_mb * format.MEGABYTE),
    "Disk limit": format.size(disk_mb * format.MEGABYTE),
  });
}

/** Files are listed only on request, because listing them keeps an idle session alive. */
function filesCard(id, signal) {
  const list = h("div");
  const downloadButton = ({ path }) =>
    action("button.link", path, async () => {
      const response = await request(`/sessions/${id}/files/${encodePath(path)}`, { signal });
      saveAs(path.split("/").at(-1), await response.blob());
    });
  const load = async () => {
    const { items, next } = await api(`/sessions/${id}/files`, {
      query: { limit: FILES_SHOWN },
      signal,
    });
    fill(
      list,
      items.length ? fileTable(items, downloadButton) : empty("The workspace is empty."),
      next && h("p.faint", `These are the first ${FILES_SHOWN}.`),
    );
  };
  return card(["Files", action("button", "List files", load)], list);
}

export async function sessionPage({ id, query, signal }) {
  const path = `/sessions/${id}`;
  const [state, endNotice, about, calls] = [h("span"), h("div.slot"), h("div"), h("div.slot")];
  const noCalls = h("div.card", { hidden: true }, empty("No calls yet."));
  const pages = h("footer.pager");
  const files = filesCard(id, signal);
  const end = action("button.danger", "End session", async () => {
    if (confirm("End this session? Its variables and files will be gone.")) {
      show(await api(path, { method: "DELETE" }));
    }
  });

  function show(session) {
    end.hidden = files.hidden = session.status === "ended";
    refresh(state, status(session.status));
    refresh(endNotice, session.end_reason && notice("plain", "Ended", session.end_reason));
    refresh(about, details(session));
  }

  const showCalls = keyedList(calls, {
    keyOf: (job) => `${job.id} ${job.status === "queued"}`, // A call is reread once it starts.
    create: (job) => callCard(job, signal),
  });

  show(await api(path, { signal }));
  poll(signal, async () => {
    const filter = { session_id: id, limit: CALLS_A_PAGE, cursor: query.cursor };
    const { items, next } = await api("/jobs", { query: filter, signal });
    showCalls(items.reverse());
    noCalls.hidden = items.length > 0;
    refresh(pages, pager(next));
    show(await api(path, { signal }));
  });
  return [
    heading(h("span.mono", id), state, h("div.end", end)),
    endNotice,
    h(
      "div.with-aside",
      h("div.stack", pages, calls, noCalls),
      h("aside.stack", card("Details", about), files),
    ),
  ];
}
