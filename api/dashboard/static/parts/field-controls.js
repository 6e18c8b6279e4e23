// The controls that edit one member of a request. Each is a function of {label, value, set, hint}
// that calls set() only for an edit, and with undefined to leave the member out.
import { textOf, toBase64 } from "../lib/bytes.js";
import { isSecretName } from "../lib/drafts.js";
import { h } from "../lib/dom.js";
import { parseExact } from "../lib/exact-json.js";
import * as format from "../lib/format.js";
import { action } from "./actions.js";
import { select } from "./blocks.js";
import { exactTextArea, VERBATIM } from "./editor.js";

// A text area with more than this makes the whole page slow.
const LONGEST_OPENED = 300_000;

export function line({ label, value, set, hint, pattern }) {
  const oninput = ({ target }) => set(target.value.trim() || undefined);
  return h("input", {
    ...VERBATIM,
    "aria-label": label,
    value,
    placeholder: hint,
    pattern,
    oninput,
  });
}

export function number({ label, value, set }) {
  return h("input", {
    type: "number",
    step: "any",
    "aria-label": label,
    value: value?.rawJSON ?? value,
    oninput: ({ target }) => set(target.value ? Number(target.value) : undefined),
  });
}

export function choice(...values) {
  return ({ label, value, set }) => {
    const all = [...new Set([undefined, ...values, value ?? undefined])];
    const options = all.map((each, index) => [index, String(each ?? "default")]);
    const onchange = ({ target }) => set(all[target.value]);
    return select({ "aria-label": label, onchange }, options, all.indexOf(value ?? undefined));
  };
}

function longText(attributes, value, set) {
  const open = () => exactTextArea(attributes, value, set);
  if (value.length <= LONGEST_OPENED) return open();
  const onclick = () => {
    const nodes = open();
    button.replaceWith(...nodes);
    nodes[0].focus();
  };
  const label = `Edit ${format.plural(value.length, "character")}`;
  const button = h("button", { type: "button", onclick }, label);
  return button;
}

/** With `keepsEmpty`, an empty text is sent, because it means something else than none. */
export function text({ label, value, set, hint, keepsEmpty }) {
  const attributes = { "aria-label": label, rows: 2, placeholder: hint };
  return longText(attributes, value ?? "", (typed) => set(typed || (keepsEmpty ? "" : undefined)));
}

/** Text that is not JSON yet blocks the form, and is kept through setUnparsed(). */
export function json({ label, value, set, hint, unparsed, setUnparsed }) {
  const read = () => {
    try {
      const parsed = area.value.trim() ? parseExact(area.value.trim()) : undefined;
      area.setCustomValidity("");
      setUnparsed(undefined);
      set(parsed);
    } catch (error) {
      area.setCustomValidity(`This must be JSON. ${error.message}`);
      setUnparsed(area.value);
    }
  };
  const compact = JSON.stringify(value ?? undefined) ?? "";
  const shown = unparsed ?? (compact.length > 60 ? JSON.stringify(value, null, 2) : compact);
  const attributes = { ...VERBATIM, "aria-label": label, rows: 1, placeholder: hint };
  const area = h("textarea.mono", { ...attributes, oninput: read }, shown);
  if (unparsed) area.setCustomValidity("This must be JSON.");
  return area;
}

export function removeButton(name, onclick) {
  return h("button.quiet.remove", { type: "button", "aria-label": `Remove ${name}`, onclick }, "×");
}

/** Shows a row for each of `items`, and keeps that array in step with the rows. */
function rowList(items, noun, cellsOf, onChange) {
  const list = h("div.rows-of-field");
  const show = (item) => {
    const remove = () => {
      items.splice(items.indexOf(item), 1);
      list.parentNode.querySelector(".adders button").focus();
      row.remove();
      onChange();
    };
    const row = h(`div.${noun}`, cellsOf(item), removeButton(`this ${noun}`, remove));
    list.append(row);
    return row;
  };
  items.forEach(show);
  const add = (item) => {
    items.push(item);
    show(item).querySelector("input").focus();
    onChange();
  };
  return [list, add];
}

const adder = (label, onclick) => h("button.link", { type: "button", onclick }, label);

/** A secret's value is null if the service or a reload has left it out, and must then be typed. */
function variableCells(variable, onChange) {
  const blank = variable.value === null ? null : "";
  const describe = () => {
    const isSecret = isSecretName(variable.name);
    area.ariaLabel = `Value of ${variable.name}`;
    area.classList.toggle("secret", isSecret);
    area.required = isSecret && variable.value === null;
    area.placeholder = area.required ? "Not kept: type it again" : "";
  };
  const update = (news) => {
    Object.assign(variable, news);
    describe();
    onChange();
  };
  const [area, note] = exactTextArea({ rows: 1 }, variable.value ?? "", (value) =>
    update({ value: value || blank }),
  );
  const oninput = ({ target }) => update({ name: target.value });
  const attributes = { ...VERBATIM, "aria-label": "Name", placeholder: "NAME", required: true };
  describe();
  return [h("input.mono", { ...attributes, value: variable.name, oninput }), area, note];
}

export function variables({ value, set }) {
  const items = Object.entries(value ?? {}).map(([name, text]) => ({ name, value: text }));
  const onChange = () => {
    list.querySelectorAll("input").forEach((input, index) => {
      const isSecond = items.findIndex(({ name }) => name === input.value) < index;
      input.setCustomValidity(isSecond ? "This name is used twice." : "");
    });
    const named = items.filter(({ name }) => name);
    set(
      named.length ? Object.fromEntries(named.map((each) => [each.name, each.value])) : undefined,
    );
  };
  const [list, add] = rowList(items, "variable", (each) => variableCells(each, onChange), onChange);
  return [
    list,
    h(
      "div.adders",
      adder("Add a variable", () => add({ name: "", value: "" })),
    ),
  ];
}

function fileCells(file, onChange) {
  const setter = (name) => (value) => {
    if (value === undefined) delete file[name];
    else file[name] = value;
    onChange();
  };
  const checkbox = (label, name, on) => {
    const onchange = ({ target }) => setter(name)(target.checked ? on : undefined);
    const box = h("input", { type: "checkbox", checked: file[name] === on, onchange });
    return h("label.check", box, label);
  };
  const oninput = ({ target }) => setter("path")(target.value);
  const path = { ...VERBATIM, "aria-label": "Path", placeholder: "data.csv", required: true };
  return [
    h("input.mono", { ...path, value: file.path, oninput }),
    checkbox("base64", "encoding", "base64"),
    checkbox("executable", "executable", true),
    longText({ "aria-label": "Content", rows: 2, wrap: "off" }, file.content, setter("content")),
  ];
}

/** Resolves to the files that the user picks, which are none if the dialog is cancelled. */
export function chooseFiles() {
  return new Promise((resolve) => {
    const done = ({ target }) => resolve([...target.files]);
    h("input", { type: "file", multiple: true, onchange: done, oncancel: done }).click();
  });
}

async function inputFileOf(chosen) {
  const bytes = new Uint8Array(await chosen.arrayBuffer());
  const content = textOf(bytes);
  if (content !== null) return { path: chosen.name, content };
  return { path: chosen.name, content: toBase64(bytes), encoding: "base64" };
}

const MAX_BODY_BYTES = 32 * format.MEGABYTE;

export function files({ value, set }) {
  const items = (value ?? []).map((file) => ({ ...file }));
  const onChange = () => set(items.length ? items.map((file) => ({ ...file })) : undefined);
  const [list, add] = rowList(items, "file", (file) => fileCells(file, onChange), onChange);
  const upload = async () => {
    for (const chosen of await chooseFiles()) {
      if (chosen.size > MAX_BODY_BYTES) throw new Error(`${chosen.name} is over 32 MB.`);
      add(await inputFileOf(chosen));
    }
  };
  const write = adder("Write a file", () => add({ path: "", content: "" }));
  return [list, h("div.adders", write, action("button.link", "Choose files", upload))];
}
