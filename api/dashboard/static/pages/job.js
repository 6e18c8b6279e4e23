import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href } from "../lib/routes.js";
import { card, facts, hashLink, heading, idLink, ownerLink, tags } from "../parts/blocks.js";
import { inputCard } from "../parts/job-input.js";
import { JobView, readJob } from "../parts/job-view.js";
import { openInPlayground } from "./playground.js";

/** The request has the metadata's numbers with all their digits. */
function details(job, request) {
  const { processes, disk_mb, output_bytes, cpu_percent } = job.limits;
  const labels = tags({ ...job.metadata, ...request.metadata });
  return facts({
    Owner: job.owner && ownerLink(job.owner),
    Replica: job.node,
    "Exit code": job.exit_code,
    Signal: job.signal,
    "Code's hash": hashLink(job.sha256),
    Session: job.session_id && idLink("sessions", job.session_id),
    Environment:
      job.environment && h("a", { href: href("environments", job.environment) }, job.environment),
    Metadata: labels.length > 0 && labels,
    Created: format.moment(job.created_at),
    Finished: job.finished_at && format.moment(job.finished_at),
    "Process limit": processes,
    "CPU share": `${cpu_percent}% of a core`,
    "Disk limit": format.size(disk_mb * format.MEGABYTE),
    "Output limit": format.size(output_bytes),
  });
}

export async function jobPage({ id, signal }) {
  const [job, request] = await readJob(id, signal);
  const about = h("div");
  const onChange = (latest) => refresh(about, details(latest, request));
  const view = new JobView(job, request, signal, { onChange });
  const edit = h("button", { onclick: () => openInPlayground(job, request) }, "Open in playground");
  return [
    heading(h("span.mono", job.id), view.status, h("div.end", view.cancel, edit)),
    view.exception,
    view.notices,
    h(
      "div.with-aside",
      h(
        "div.stack",
        view.toolCalls,
        card(["Code", h("span.faint", job.language)], view.source),
        card("Output", view.output),
        inputCard(request),
        view.toolHistory,
        view.denials,
        view.connections,
        view.files,
      ),
      h("aside.stack", view.usage, view.verdict, card("Details", about)),
    ),
  ];
}
