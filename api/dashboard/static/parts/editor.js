// Text areas that change no character but those that are edited. Tab moves the focus, as it does
// everywhere else.
import { fill, h } from "../lib/dom.js";
import { applyEdit, invisibleParts, withoutInvisibleParts } from "../lib/line-ends.js";

export const VERBATIM = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };

/** Returns the text area, and a note on what it cannot show. `onChange` gets the exact text. */
export function exactTextArea(attributes, initial, onChange) {
  let text = initial;
  const note = h("p.invisible-parts.faint");
  const area = h("textarea.mono", { ...VERBATIM, ...attributes });
  const tidy = () => {
    area.value = text = withoutInvisibleParts(text);
    area.dispatchEvent(new Event("input", { bubbles: true }));
    area.focus();
  };
  const describe = () => {
    const parts = invisibleParts(text);
    const button = h("button.link", { type: "button", onclick: tidy }, "Make it plain");
    fill(note, parts.length > 0 && [`Sent with ${parts.join(" and ")}. `, button]);
  };
  area.value = text;
  area.addEventListener("input", () => {
    text = applyEdit(text, area.value);
    describe();
    onChange(text);
  });
  describe();
  return [area, note];
}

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

/** An editor with line numbers. */
export function editor(attributes, code, onChange) {
  const numbers = h("pre.numbers", { "aria-hidden": "true" });
  const number = () => {
    numbers.textContent = area.value
      .split("\n")
      .map((_, index) => index + 1)
      .join("\n");
  };
  const behaviour = {
    wrap: "off",
    onkeydown: keepIndentation,
    oninput: number,
    onscroll: () => (numbers.scrollTop = area.scrollTop),
  };
  const [area, note] = exactTextArea({ ...attributes, ...behaviour }, code, onChange);
  number();
  return [h("div.editor", numbers, area), note];
}
