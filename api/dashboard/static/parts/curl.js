// The curl command for an operation of the API, ready to paste into a shell.
import { h } from "../lib/dom.js";
import { resolve } from "./schema.js";

// What only the reader knows comes from a shell variable. These are for the parameters of paths.
const VARIABLES = { jobs: "JOB", sessions: "SESSION", snapshots: "SNAPSHOT", analyses: "SHA256" };
// These are for the ids in the examples of bodies.
const IDS_IN_BODIES = { SNAPSHOT: /snap_\w+/, CALL: /call_\w+/ };

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function urlOf(spec, { path, parameters = [] }) {
  const examples = Object.fromEntries(
    parameters.map((each) => resolve(spec, each)).map(({ name, example }) => [name, example]),
  );
  const valueOf = (_, name) => examples[name] ?? `$${VARIABLES[path.split("/")[1]]}`;
  return `"${location.origin}${path.replaceAll(/\{(\w+)\}/g, valueOf)}"`;
}

function dataOf({ example }) {
  if (typeof example === "string") return `--data-binary ${quoted(example)}`;
  let text = quoted(JSON.stringify(example));
  for (const [name, id] of Object.entries(IDS_IN_BODIES)) text = text.replace(id, `'"$${name}"'`);
  return `-d ${text}`;
}

/** A service without keys ignores the header, so the same command works there too. */
function commandOf(spec, operation, body) {
  const { method, security } = operation;
  const parts = [
    `curl ${method === "get" ? "" : `-X ${method.toUpperCase()} `}${urlOf(spec, operation)}`,
    security?.length !== 0 && `-H "Authorization: Bearer $KEY"`,
    body && dataOf(body),
  ];
  return parts.filter(Boolean).join(" \\\n  ");
}

/** Browsers have a clipboard only for HTTPS and for localhost. */
function copyButton(text) {
  const onclick = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
  };
  const onblur = ({ target }) => (target.textContent = "Copy");
  return navigator.clipboard && h("button", { onclick, onblur }, "Copy");
}

/** `body` is the operation's first media type, if it takes a body. */
export function curlExample(spec, operation, body) {
  const command = commandOf(spec, operation, body);
  const variables = command.match(/\$[A-Z]\w+/g) ?? [];
  const named = variables.map((name, index) => [index > 0 && ", ", h("code", name.slice(1))]);
  return h(
    "div.example",
    h("pre.value", { tabindex: 0 }, command),
    h("div", h("p.faint", named.length > 0 && ["Set in your shell: ", named]), copyButton(command)),
  );
}
