// The tool calls that an ended job has kept.
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, card } from "./blocks.js";
import { revealed } from "./code.js";

const OUTCOMES = {
  value: ["returned", "good"],
  error: ["raised", "bad"],
  abandoned: ["got no result", "warn"],
};

function callView({ number, name, arguments_json, arguments_truncated, outcome, wait_ms }) {
  return h(
    "div.tool-call",
    h(
      "p",
      h("span.faint", format.number(number)),
      h("strong.mono", name),
      badge(...OUTCOMES[outcome]),
      h("span.end.faint", format.duration(wait_ms)),
    ),
    h("code.soft", revealed(arguments_json), arguments_truncated && h("span.faint", "… (cut)")),
  );
}

export function toolHistoryCard({ count, calls }) {
  const views = calls.map((call, index) => {
    const skipped = call.number - 1 - (calls[index - 1]?.number ?? 0);
    const gap = skipped > 0 && h("p.tool-call.faint", `${format.plural(skipped, "call")} not kept`);
    return [gap, callView(call)];
  });
  return card(
    ["Tool calls", h("span.faint", `${format.plural(count, "call")}. Results are not kept.`)],
    h("div.tool-history", { tabindex: 0, role: "group", "aria-label": "Calls" }, views),
  );
}
