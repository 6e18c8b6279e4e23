// Shows every member of a request in a control of its own, and edits the request in place. What is
// not edited stays exactly as it is.
import { h } from "../lib/dom.js";
import { select } from "./blocks.js";
import {
  choice,
  files,
  json,
  line,
  number,
  removeButton,
  text,
  variables,
} from "./field-controls.js";

const flag = choice(true, false);
const encoding = choice("utf8", "base64");
const NARROW = "narrow";
const HALF = "half";

/** Each is [label, control, width, more for the control]. A dot leads into an object. */
const FIELDS = {
  session: ["Session", line, "", { hint: "Its id", pattern: "\\s*\\w[\\w.\\-]*\\s*" }],
  stdin: ["Standard input", text, HALF],
  context: ["Why it is run, for the model", text, HALF],
  stdin_encoding: ["Encoding of the input", encoding, NARROW],
  "limits.timeout_ms": ["Timeout (ms)", number, NARROW],
  "limits.memory_mb": ["Memory (MB)", number, NARROW],
  environment: ["Environment", line, NARROW, { hint: "none" }],
  idle_timeout_ms: ["Idle limit (ms)", number, NARROW],
  on_idle: ["When idle", choice("end", "pause"), NARROW],
  "limits.cpu_ms": ["CPU time (ms)", number, NARROW],
  "limits.cpu_percent": ["CPU share (%)", number, NARROW],
  "limits.processes": ["Processes", number, NARROW],
  "limits.output_bytes": ["Output (bytes)", number, NARROW],
  "limits.disk_mb": ["Disk (MB)", number, NARROW],
  "limits.network_mb": ["Traffic (MB)", number, NARROW],
  "limits.tool_timeout_ms": ["Wait for tools (ms)", number, NARROW],
  analysis: ["Analysis mode", choice("enforce", "rules", "advise", "off"), NARROW],
  args: ["Arguments", json, HALF, { hint: '["--fast", "two words"]' }],
  compile_args: ["Compiler's arguments", json, HALF, { hint: '["-O0"]' }],
  network: ["Network", json, HALF, { hint: '{"allow": ["example.com"]}' }],
  secrets: ["Secrets", json, HALF, { hint: '["GITHUB_TOKEN"]' }],
  env: ["Variables", variables],
  files: ["Files", files],
  expected_output: ["Expected output", text, "", { keepsEmpty: true }],
  expected_output_encoding: ["Encoding of the expected", encoding, NARROW],
  compare: ["Comparison", choice("lines", "tokens", "exact", "judge0"), NARROW],
  tolerance: ["Tolerance", number, NARROW],
  tools: ["Tools", json, "", { hint: '[{"name": "get_weather"}]' }],
  metadata: ["Metadata", json, "", { hint: '{"suite": "nightly"}' }],
  line_buffered: ["Stream each line", flag, NARROW],
  stderr_to_stdout: ["stderr into stdout", flag, NARROW],
  raw_output: ["Keep raw output", flag, NARROW],
  compile_output: ["Keep compiler's output", flag, NARROW],
  stack_mb: ["Stack (MB)", number, NARROW],
  inline_bytes: ["Inline files (bytes)", number, NARROW],
  main_file: ["Name of the file", line, NARROW],
  compile_script: ["Compile script", line, NARROW],
  callback: ["Callback", variables, "", { initial: { url: "" } }],
};

const LIMITS = Object.keys(FIELDS).filter((name) => name.startsWith("limits."));
const OF_SESSIONS_ONLY = ["idle_timeout_ms", "on_idle"];
export const PROGRAM_FIELDS = Object.keys(FIELDS).filter(
  (name) => !OF_SESSIONS_ONLY.includes(name),
);
export const SESSION_FIELDS = [
  ...LIMITS,
  ...OF_SESSIONS_ONLY,
  ...["environment", "network", "secrets", "env", "metadata"],
];

const read = (object, name) => name.split(".").reduce((inner, key) => inner?.[key], object);

function write(object, name, value) {
  const [key, innerKey] = name.split(".");
  if (innerKey) {
    const inner = { ...object[key] };
    write(inner, innerKey, value);
    write(object, key, Object.keys(inner).length ? inner : undefined);
  } else if (value === undefined) delete object[key];
  else object[key] = value;
}

/** The page itself has controls for these, or sets them. */
const OF_THE_PAGE = ["code", "language", "async"];

function namesIn(request) {
  const limits = Object.keys(request.limits ?? {}).map((name) => `limits.${name}`);
  const names = [...Object.keys(request).filter((name) => name !== "limits"), ...limits];
  return names.filter((name) => read(request, name) !== null && !OF_THE_PAGE.includes(name));
}

/**
 * `draft` is {request, unparsed}. The fields in `always` are shown even if they are empty, and those
 * in `offered` can be added. defaults() returns what applies otherwise, in the shape of a request.
 * Returns the fields, and a function to call when that has changed.
 */
export function requestFields({ draft, always, offered, defaults, onChange }) {
  const { request, unparsed } = draft;
  const wanted = new Set([...always, ...namesIn(request), ...Object.keys(unparsed)]);
  const describe = (name) => FIELDS[name] ?? [name, json];
  const setter = (object, name) => (value) => {
    write(object, name, value);
    onChange();
  };

  const shown = new Map();

  function showDefaults() {
    const values = defaults();
    for (const [name, node] of shown) {
      const value = read(values, name);
      if (value === undefined) continue;
      const control = node.querySelector("input, option");
      if (control.matches("option")) control.text = `default (${value})`;
      else control.placeholder = value ?? "none";
    }
  }

  function fieldOf(name) {
    const [label, control, width, more] = describe(name);
    const [set, setUnparsed] = [setter(request, name), setter(unparsed, name)];
    const remove = () => {
      wanted.delete(name);
      setUnparsed(undefined);
      set(undefined);
      node.remove();
      offer().focus();
    };
    const state = { value: read(request, name), unparsed: unparsed[name], set, setUnparsed };
    const title = h("span", { title: name }, label);
    const node = h(
      "div",
      { class: `member ${width ?? ""}` },
      h("div.label", title, !always.includes(name) && removeButton(label, remove)),
      control({ label, ...more, ...state }),
    );
    shown.set(name, node);
    showDefaults();
    return node;
  }

  function add() {
    const list = chooser.querySelector("select");
    const name = list.value;
    if (!name) return list.focus();
    const initial = describe(name)[3]?.initial;
    if (initial) setter(request, name)(initial);
    const node = fieldOf(name);
    wanted.add(name);
    chooser.before(node);
    offer();
    node.querySelector("input, textarea, select, .adders button").focus();
  }

  const chooser = h("div.chooser");
  function offer() {
    const options = offered
      .filter((name) => !wanted.has(name))
      .map((name) => [name, describe(name)[0]]);
    const list = select({ "aria-label": "Another field" }, [["", "Another field…"], ...options]);
    chooser.replaceChildren(list, h("button", { type: "button", onclick: add }, "Add field"));
    chooser.hidden = !options.length;
    return list;
  }

  offer();
  const inOrder = new Set([...Object.keys(FIELDS).filter((name) => wanted.has(name)), ...wanted]);
  return [h("div.members", [...inOrder].map(fieldOf), chooser), showDefaults];
}
