// Verdicts: all of them, and those of one program by its hash.
import { api } from "../lib/api.js";
import { seesOtherOwners } from "../lib/caller.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { go, href, narrow } from "../lib/routes.js";
import {
  ago,
  card,
  date,
  empty,
  facts,
  hashLink,
  heading,
  ownerLink,
  status,
} from "../parts/blocks.js";
import { codeView } from "../parts/code.js";
import { filterBar, ownerFilter, searchFilter } from "../parts/filters.js";
import { jobTable } from "../parts/job-table.js";
import { liveTable, ownerColumn, ownerLine, pager } from "../parts/table.js";
import { findingsList, levelCell, verdictBadges, verdictDetails } from "../parts/verdict.js";

const VERDICTS_A_PAGE = 5;
const RUNS_SHOWN = 10;

const COLUMNS = [
  { title: "Action", cell: ({ action }) => status(action) },
  { title: "Code", cell: ({ sha256, owner }) => [hashLink(sha256), ownerLine(owner, "history")] },
  ownerColumn("history"),
  { title: "Language", cell: ({ language }) => language, kind: "extra soft" },
  { title: "Risk", cell: levelCell, kind: "extra" },
  {
    title: "Reason",
    cell: ({ reason }) => h("span", { title: reason }, reason),
    kind: "wide extra soft",
  },
  { title: "Model", cell: ({ llm }) => llm.status, kind: "extra soft" },
  {
    title: "Took",
    cell: ({ latency_ms }) => format.duration(latency_ms),
    kind: "figure extra soft",
  },
  { title: "Judged", cell: ({ created_at }) => ago(created_at), kind: "figure extra soft" },
  { title: "Judged", cell: ({ created_at }) => date(created_at), kind: "figure narrow soft" },
];

export function historyPage({ signal }) {
  const search = (text) =>
    /^[0-9a-f]{64}$/i.test(text) ? go("history", text.toLowerCase()) : narrow({ search: text });
  const list = liveTable({
    path: "/analyses",
    filters: ["search", "owner", "cursor"],
    query: ({ search: sha256, ...others }) => ({ sha256, ...others }),
    columns: COLUMNS,
    whenEmpty: "No code has been judged yet.",
    signal,
  });
  const searchBox = searchFilter("A hash, or its first 8 digits", signal, search);
  return [
    heading("History", h("span.soft", "Every verdict, by the hash of its code")),
    card(["Verdicts", filterBar(searchBox, ownerFilter(signal))], list),
  ];
}

function verdictCard(analysis) {
  return card(
    [format.moment(analysis.created_at), verdictBadges(analysis)],
    verdictDetails(analysis),
    seesOtherOwners() && facts({ Owner: ownerLink(analysis.owner, "history") }),
    findingsList(analysis.findings),
  );
}

/** The history holds no code, but a job that is still kept does. */
async function codeCard(sha256, findings, signal) {
  const [job] = (await api("/jobs", { query: { sha256, limit: 1 }, signal })).items;
  if (!job) return card("Code", empty("Code is kept only with its jobs, and this has none."));
  const { code } = await api(`/jobs/${job.id}/request`, { signal });
  return card(["Code", h("span.faint", job.language)], codeView(code, job.language, { findings }));
}

export async function historyOfCodePage({ id: sha256, query, signal }) {
  const page = { limit: VERDICTS_A_PAGE, cursor: query.cursor };
  // Code that only ran with the analysis off has jobs, but no history.
  const { items = [], next } = await api(`/analyses/${sha256}`, {
    query: page,
    signal,
    alsoAccept: 404,
  });
  const verdicts = items.length
    ? items.map(verdictCard)
    : card("Verdicts", empty("It was never judged."));
  return [
    heading(h("span.mono", sha256)),
    h(
      "div.with-aside",
      h(
        "div.stack",
        await codeCard(sha256, items[0]?.findings, signal),
        card(
          ["Runs", h("a", { href: href("jobs", "", { search: sha256 }) }, "All its runs")],
          jobTable({
            query: { sha256, limit: RUNS_SHOWN },
            whenEmpty: "No run of it is kept.",
            signal,
          }),
        ),
      ),
      h("aside.stack", verdicts, h("footer.pager", pager(next))),
    ),
  ];
}
