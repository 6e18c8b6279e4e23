// Named sets of Python packages. Every key may see them, and an admin may change them.
import { api, request } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { go, href } from "../lib/routes.js";
import { action, confirmed } from "../parts/actions.js";
import { ago, card, empty, facts, heading, notice, status } from "../parts/blocks.js";
import { environmentForm } from "../parts/environment-form.js";
import { TextBox } from "../parts/output.js";
import { liveTable, table } from "../parts/table.js";

const summary = ({ name, packages, error }) => [
  h("a.mono", { href: href("environments", name) }, name),
  h("p.soft", packages.join(", ")),
  error && h("p.failure", error),
];

const COLUMNS = [
  { title: "Status", cell: (environment) => status(environment.status) },
  { title: "Environment", cell: summary, kind: "wide whole" },
  { title: "Updated", cell: ({ updated_at }) => ago(updated_at), kind: "figure extra soft" },
];

const INSTALLED_COLUMNS = [
  { title: "Package", cell: ([name]) => name, kind: "wide whole mono" },
  { title: "Version", cell: ([, version]) => version, kind: "figure mono" },
];

const mayChange = (caller) => caller.role === "admin";

export function environmentsPage({ caller, signal }) {
  const list = liveTable({
    path: "/environments",
    filters: ["cursor"],
    keyOf: ({ name }) => name,
    columns: COLUMNS,
    whenEmpty: "No environments yet.",
    signal,
  });
  const aside = mayChange(caller)
    ? environmentForm(null, ({ name }) => go("environments", name))
    : card(
        "Using one",
        h(
          "p.soft",
          "Name it as ",
          h("code", "environment"),
          " in a run or a session. Only an admin key can build one.",
        ),
      );
  return [
    heading("Environments", h("span.soft", "Named sets of Python packages")),
    h("div.with-aside", card("All", list), h("aside.stack", aside)),
  ];
}

function notices({ status: state, error, usable }) {
  const served = usable ? "Runs get the last version that was built." : "Runs cannot use it.";
  return [
    state === "failed" && notice("bad", "Failed", error, h("p.soft", served)),
    state === "building" && notice("live", "Building", served),
  ];
}

function details({ packages, created_at, updated_at }) {
  return facts({
    "Asked for": packages.length ? packages.map((name) => h("div.mono", name)) : "nothing",
    Created: format.moment(created_at),
    Updated: format.moment(updated_at),
  });
}

function installedList({ installed }) {
  const versions = Object.entries(installed ?? {});
  return versions.length ? table(INSTALLED_COLUMNS, versions) : empty("Nothing is installed.");
}

export async function environmentPage({ id: name, caller, signal }) {
  const path = `/environments/${name}`;
  const [state, notes, about, installed] = [h("span"), h("div.slot"), h("div"), h("div")];
  const log = new TextBox();
  let logText = null;
  const show = (environment) => {
    refresh(state, status(environment.status));
    refresh(notes, notices(environment));
    refresh(about, details(environment));
    refresh(installed, installedList(environment));
    if (environment.log !== logText) log.set([{ from: "stdout", text: environment.log }]);
    logText = environment.log;
  };
  const remove = async () => {
    const consequence = "No key's new runs will be able to name it. Those that have begun go on.";
    if (!(await confirmed(`Delete ${name}?`, consequence, "Delete"))) return;
    await request(path, { method: "DELETE" });
    go("environments");
  };

  const first = await api(path, { signal });
  show(first);
  poll(signal, async (background) => show(await api(path, { signal: background })));
  const output = h("div.output", log.node, h("p.silence.faint", "Nothing has been printed."));
  return [
    heading(
      h("span.mono", name),
      state,
      mayChange(caller) && h("div.end", action("button.danger", "Delete environment", remove)),
    ),
    notes,
    h(
      "div.with-aside",
      h("div.stack", card("Build log", output), card("Installed", installed)),
      h("aside.stack", card("Details", about), mayChange(caller) && environmentForm(first, show)),
    ),
  ];
}
