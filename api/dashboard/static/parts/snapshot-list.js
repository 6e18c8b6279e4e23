// Snapshots, with what each could not carry and what can be done with it.
import { api, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { go } from "../lib/routes.js";
import { action, confirmed } from "./actions.js";
import { idLink, ownerLink, tags } from "./blocks.js";
import { itemList } from "./item-list.js";

const LOSSES = { lost_variables: "variable", lost_processes: "process", lost_files: "file" };

function losses(snapshot) {
  const all = Object.entries(LOSSES).flatMap(([member, kind]) =>
    snapshot[member].map((loss) => ({ kind, ...loss })),
  );
  const names = all.slice(0, 5).map(({ name }) => name);
  const rest = all.length > names.length && ` and ${all.length - names.length} more`;
  const item = ({ kind, name, reason }) => h("li", `The ${kind} `, h("code", name), `: ${reason}`);
  return (
    all.length > 0 &&
    h("details.losses", h("summary", "Not saved: ", names.join(", "), rest), h("ul", all.map(item)))
  );
}

function actions({ id, session_id, created_at }, { reload, onRestore }) {
  const name = format.shortId(id);
  const fork = async () => go("sessions", (await api("/sessions", { body: { snapshot: id } })).id);
  const restore = async () => {
    const question = `Roll ${format.shortId(session_id)} back to ${format.moment(created_at)}?`;
    const loss = "Its present variables and files will be replaced, and its processes will end.";
    if (!(await confirmed(question, loss, "Restore"))) return;
    onRestore(await api(`/sessions/${session_id}/restore`, { body: { snapshot: id } }));
  };
  const remove = async () => {
    const loss = "It cannot be brought back. Sessions that started from it go on.";
    if (!(await confirmed(`Delete ${name}?`, loss, "Delete"))) return;
    await request(`/snapshots/${id}`, { method: "DELETE" });
    await reload();
  };
  return h(
    "div.buttons",
    action("button", ["Fork", `Fork ${name}`], fork),
    action("button.restore", ["Restore", `Restore ${name}`], restore),
    action("button.danger", ["Delete", `Delete ${name}`], remove),
  );
}

/** Lists one session's snapshots if `query` names it. `onRestore` gets the restored session. */
export function snapshotList({ query, whenEmpty, onRestore, signal }) {
  const describe = (snapshot) => {
    const about = [format.moment(snapshot.created_at), format.size(snapshot.size_bytes)];
    const origin = !query.session_id && [
      h("span.soft", "of ", idLink("sessions", snapshot.session_id)),
      snapshot.owner && h("span.soft", "by ", ownerLink(snapshot.owner, "snapshots")),
    ];
    const labels = tags(snapshot.metadata);
    return [
      h(
        "div.about",
        h("p.words", h("span.mono", snapshot.id), origin, h("span.faint", about.join(" · "))),
        labels.length > 0 && h("p", labels),
        snapshot.warnings.map(({ message }) => h("p.soft", message)),
        losses(snapshot),
      ),
      actions(snapshot, { reload: () => list.reload(), onRestore }),
    ];
  };
  const list = itemList({ path: "/snapshots", query, describe, whenEmpty, signal });
  return list;
}
