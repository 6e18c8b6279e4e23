// A session's open ports. Listing them is no use of the session.
import { api, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, actionForm, confirmed } from "./actions.js";
import { card } from "./blocks.js";
import { itemList } from "./item-list.js";

export function portsCard(id, signal) {
  const path = `/sessions/${id}/ports`;
  const describe = ({ port, url, keep_host }) => {
    const close = async () => {
      const loss = "Its address will stop working for good. Opening it again gives another.";
      if (!(await confirmed(`Close port ${port}?`, loss, "Close port"))) return;
      await request(`${path}/${port}`, { method: "DELETE" });
      await list.reload();
    };
    // The app is untrusted, so it gets no handle on this tab, and does not learn its address.
    const link = h("a.mono", { href: url, target: "_blank", rel: "noopener noreferrer" }, url);
    return [
      h(
        "div.about",
        h("p.words", h("strong", port), keep_host && h("span.faint", "keeps Host")),
        link,
      ),
      action("button.danger", ["Close", `Close port ${port}`], close),
    ];
  };
  const whenEmpty = "No port is open. Whoever has a port's address can use it without a key.";
  const list = itemList({ path, describe, whenEmpty, signal });

  const number = h("input", {
    type: "number",
    min: 1,
    max: 65535,
    required: true,
    placeholder: "8000",
    "aria-label": "Port",
  });
  const keepsHost = h("input", { type: "checkbox" });
  const open = async () => {
    await api(path, { body: { port: number.valueAsNumber, keep_host: keepsHost.checked } });
    form.reset();
    await list.reload();
  };
  const form = actionForm(
    "form.inline",
    open,
    number,
    h("label.check", keepsHost, "Keep Host"),
    h("button", "Open port"),
  );
  return card("Ports", list.nodes, form);
}
