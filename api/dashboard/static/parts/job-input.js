// What a job was given, besides its code.
import { fromBase64, textOf } from "../lib/bytes.js";
import { fill, h, saveAs } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, facts } from "./blocks.js";
import { revealed } from "./code.js";
import { fileList } from "./file-list.js";
import { textBlock } from "./results.js";

const bytesOf = (content, encoding) =>
  encoding === "base64" ? fromBase64(content) : new TextEncoder().encode(content);

/** Shows the bytes as text if they are that, and offers to save them. */
function bytesView(name, bytes) {
  const text = textOf(bytes);
  const shown =
    text === null
      ? h("p.soft", `${format.size(bytes.length)} that are not text.`)
      : textBlock(text);
  const onclick = () => saveAs(name.split("/").at(-1), bytes);
  const saver = h("button.quiet", { "aria-label": `Save ${name}`, onclick }, "Save");
  return h("div.result", h("div.form", shown), h("div.toolbar", saver));
}

function inputFiles(files) {
  const withBytes = files.map(({ path, content, encoding }) => {
    const bytes = bytesOf(content, encoding);
    return { path, bytes, size: bytes.length };
  });
  const opener = ({ path, bytes }) => {
    const contents = h("div");
    const onclick = () => {
      const opens = !contents.hasChildNodes();
      button.ariaExpanded = opens;
      fill(contents, opens && bytesView(path, bytes));
    };
    const button = h("button.link", { "aria-expanded": "false", onclick }, revealed(path));
    return [button, contents];
  };
  return fileList(withBytes, opener);
}

/** The values of variables are left out: they are often secrets, and this page is often shown. */
export function inputCard(request) {
  const { context, args, compile_args, env, network, secrets, tools, files } = request;
  const asJson = (value) => h("code", JSON.stringify(value));
  const encoded = (name) =>
    bytesView(`${name}.txt`, bytesOf(request[name], request[`${name}_encoding`]));
  const list = facts({
    Context: context,
    Arguments: args?.length > 0 && asJson(args),
    "Compiler's arguments": compile_args?.length > 0 && asJson(compile_args),
    Variables: Object.keys(env ?? {}).join(", "),
    Network: network !== undefined && network !== null && asJson(network),
    Secrets: secrets?.join(", "),
    Tools: tools?.map(({ name }) => name).join(", "),
    "Analysis mode": request.analysis,
    Comparison: request.compare,
    Tolerance: request.tolerance && asJson(request.tolerance),
    "Standard input": request.stdin && encoded("stdin"),
    "Expected output": typeof request.expected_output === "string" && encoded("expected_output"),
  });
  const hasFiles = files?.length > 0;
  return (list.hasChildNodes() || hasFiles) && card("Input", list, hasFiles && inputFiles(files));
}
