// The key's own secrets. A value is only ever in its field, from when it is typed until it is sent.
import { api, exists, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { action, actionForm, confirmed } from "../parts/actions.js";
import { card, field, heading } from "../parts/blocks.js";
import { VERBATIM } from "../parts/editor.js";
import { itemList } from "../parts/item-list.js";

const pathOf = (name) => `/secrets/${encodeURIComponent(name)}`;
const wordsIn = ({ value }) => value.split(/[\s,]+/).filter(Boolean);

/** A field of one line would silently join the lines of what is pasted, and so change the value. */
function refuseLines(event) {
  if (!/[\r\n]/.test(event.clipboardData.getData("text").trim())) return;
  event.preventDefault();
  event.target.setCustomValidity("A secret goes in a header, so it cannot have a line break.");
  event.target.reportValidity();
}

/** Returns the form, and a function that fills it with a secret that is to get a new value. */
function secretForm(onSaved) {
  const input = (attributes) => h("input.mono", { ...VERBATIM, required: true, ...attributes });
  const name = input({
    placeholder: "GITHUB_TOKEN",
    pattern: "\\s*[A-Za-z_]\\w*\\s*",
    title: "The name of a variable",
  });
  const value = input({
    type: "password",
    onpaste: refuseLines,
    oninput: () => value.setCustomValidity(""),
  });
  const hosts = input({ placeholder: "api.github.com" });
  const headers = input({ placeholder: "Authorization, X-API-Key, Api-Key", required: false });

  const save = async () => {
    const chosen = name.value.trim();
    const consequence =
      "The present value will be gone, also for runs and sessions that use it now.";
    if (
      (await exists(pathOf(chosen))) &&
      !(await confirmed(`Replace ${chosen}?`, consequence, "Replace"))
    )
      return;
    const body = { value: value.value, hosts: wordsIn(hosts) };
    if (wordsIn(headers).length) body.headers = wordsIn(headers);
    await api(pathOf(chosen), { method: "PUT", body });
    form.reset();
    await onSaved();
  };
  const form = actionForm(
    "form.card",
    save,
    h("header", h("h2", "Set a secret")),
    h(
      "div.fields",
      field("Name", name),
      field("Value", value),
      field("Hosts that it may be sent to", hosts),
      field("Headers that may carry it", headers),
    ),
    h("div.submit", h("button.primary", "Set secret")),
  );
  const edit = (secret) => {
    name.value = secret.name;
    hosts.value = secret.hosts.join(", ");
    headers.value = secret.headers.join(", ");
    value.value = "";
    value.focus();
  };
  return [form, edit];
}

export function secretsPage({ signal }) {
  const [form, edit] = secretForm(() => list.reload());
  const describe = (secret) => {
    const { name, hosts, headers, created_at, updated_at } = secret;
    const remove = async () => {
      const consequence = "It stops working at once, even in runs and sessions that have begun.";
      if (!(await confirmed(`Delete ${name}?`, consequence, "Delete"))) return;
      await request(pathOf(name), { method: "DELETE" });
      await list.reload();
    };
    const change = updated_at !== created_at && `, changed ${format.moment(updated_at)}`;
    return [
      h(
        "div.about",
        h("strong.mono", name),
        h("p", hosts.join(", "), h("span.soft", ` in ${headers.join(", ")}`)),
        h("p.faint", `Created ${format.moment(created_at)}`, change),
      ),
      h(
        "div.buttons",
        h("button", { "aria-label": `Change ${name}`, onclick: () => edit(secret) }, "Change"),
        action("button.danger", ["Delete", `Delete ${name}`], remove),
      ),
    ];
  };
  const list = itemList({
    path: "/secrets",
    describe,
    whenEmpty: "This key has no secrets.",
    signal,
  });
  return [
    heading(
      "Secrets",
      h("span.soft", "Values that programs can send to certain hosts, and cannot read"),
    ),
    h("div.with-aside", card("This key's", list.nodes), h("aside.stack", form)),
  ];
}
