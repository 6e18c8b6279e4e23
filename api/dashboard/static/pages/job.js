import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, facts, hashLink, heading, idLink, tags } from "../parts/blocks.js";
import { JobView, readJob } from "../parts/job-view.js";
import { openInPlayground } from "./playground.js";

const LONGEST_INPUT_SHOWN = 10_000;

function details(job) {
  const { processes, disk_mb, output_bytes, cpu_percent } = job.limits;
  const labels = tags(job.metadata);
  return facts({
    "Exit code": job.exit_code,
    Signal: job.signal,
    "Code's hash": hashLink(job.sha256),
    Session: job.session_id && idLink("sessions", job.session_id),
    Environment: job.environment,
    Metadata: labels.length > 0 && labels,
    Created: format.moment(job.created_at),
    Finished: job.finished_at && format.moment(job.finished_at),
    "Process limit": processes,
    "CPU share": `${cpu_percent}% of a core`,
    "Disk limit": format.size(disk_mb * format.MEGABYTE),
    "Output limit": format.size(output_bytes),
  });
}

/** The values of variables are left out: they are often secrets, and this page is often shown. */
function inputCard({ context, stdin, args, env, files }) {
  const list = facts({
    Context: context,
    Arguments: args?.length > 0 && h("code", JSON.stringify(args)),
    Variables: Object.keys(env ?? {}).join(", "),
    Files: files?.map(({ path }) => path).join(", "),
    stdin: stdin && h("pre.value", { tabindex: 0 }, stdin.slice(0, LONGEST_INPUT_SHOWN)),
  });
  return list.hasChildNodes() && card("Input", list);
}

export async function jobPage({ id, signal }) {
  const [job, request] = await readJob(id, signal);
  const about = h("div");
  const view = new JobView(job, request.code, signal, (latest) => refresh(about, details(latest)));
  const edit = () => openInPlayground({ ...request, language: job.language });
  return [
    heading(
      h("span.mono", job.id),
      view.status,
      h("div.end", view.cancel, h("button", { onclick: edit }, "Open in playground")),
    ),
    view.exception,
    view.notices,
    h(
      "div.with-aside",
      h(
        "div.stack",
        card(["Code", h("span.faint", job.language)], view.source),
        card("Output", view.output),
        view.denials,
        view.connections,
        view.files,
      ),
      h("aside.stack", view.usage, view.verdict, inputCard(request), card("Details", about)),
    ),
  ];
}
