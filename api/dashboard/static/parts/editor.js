// A text area with line numbers. Tab moves the focus, as it does everywhere else.
import { h } from "../lib/dom.js";

function keepIndentation(event) {
  const isPlainEnter =
    event.key === "Enter" && !(event.ctrlKey || event.metaKey || event.isComposing);
  if (!isPlainEnter) return;
  const before = event.target.value.slice(0, event.target.selectionStart);
  const line = before.slice(before.lastIndexOf("\n") + 1);
  const indentation = line.match(/^[ \t]*/)[0] + (/[:{]$/.test(line) ? "    " : "");
  // Unlike setting the value, this can be undone.
  if (document.execCommand("insertText", false, `\n${indentation}`)) event.preventDefault();
}

export function editor(name, code) {
  const numbers = h("pre.numbers", { "aria-hidden": "true" });
  const number = () => {
    numbers.textContent = area.value
      .split("\n")
      .map((_, index) => index + 1)
      .join("\n");
  };
  const area = h(
    "textarea",
    {
      name,
      "aria-label": "Program",
      required: true,
      wrap: "off",
      spellcheck: "false",
      autocapitalize: "off",
      onkeydown: keepIndentation,
      oninput: number,
      onscroll: () => (numbers.scrollTop = area.scrollTop),
    },
    code,
  );
  number();
  return h("div.editor", numbers, area);
}
