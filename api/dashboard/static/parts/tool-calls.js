// A running job's calls of its caller's tools, each with a form that answers it. Until the job ends
// the service shows only the calls that wait, so the list has just those that this page has seen.
import { api } from "../lib/api.js";
import { caller } from "../lib/caller.js";
import { h } from "../lib/dom.js";
import { parseExact } from "../lib/exact-json.js";
import { poll } from "../lib/live.js";
import { actionForm } from "./actions.js";
import { badge, card } from "./blocks.js";
import { VERBATIM } from "./editor.js";
import { textBlock } from "./results.js";

const MAX_SETTLED_SHOWN = 50;

function resultOf(text, isError) {
  if (isError) return { error: text };
  try {
    return { value: parseExact(text) };
  } catch {
    throw new Error('A result must be JSON, such as 42, "text" or {"a": 1}.');
  }
}

export class ToolCalls {
  #job;
  #signal;
  #list = h("div");
  #waiting = new Map(); // This maps a call's id to the function that shows it as settled.
  #seen = new Set();
  #isPolling = false;

  node = h("div.slot", { hidden: true }, card("Tool calls", this.#list));

  constructor(job, signal) {
    this.#job = job;
    this.#signal = signal;
  }

  add(call) {
    if (this.#seen.has(call.id)) return;
    this.#seen.add(call.id);
    this.#list.append(this.#callView(call));
    this.node.hidden = false;
    const settled = [...this.#list.querySelectorAll(".tool-call:not(:has(.badge.live))")];
    for (const old of settled.slice(0, -MAX_SETTLED_SHOWN)) old.remove();
    if (!this.#isPolling) this.#watchForOtherAnswers();
  }

  /** `known` has the calls that waited before `job` was asked for. Later ones may be missing in it. */
  show(job, known = [...this.#waiting.keys()]) {
    const isOver = (id) => !job.tool_calls.some((call) => call.id === id);
    for (const id of known.filter(isOver)) this.#waiting.get(id)?.("no longer waits");
    for (const call of job.tool_calls) this.add(call);
    if (job.tool_history) this.node.replaceChildren(); // The history takes over.
  }

  /** No event says that another client has answered a call. */
  #watchForOtherAnswers() {
    this.#isPolling = true;
    poll(this.#signal, async (signal) => {
      const known = [...this.#waiting.keys()];
      if (known.length) this.show(await api(`/jobs/${this.#job.id}`, { signal }), known);
      this.#isPolling = this.#waiting.size > 0;
      return this.#isPolling;
    });
  }

  #callView({ id, name, arguments: given }) {
    const [state, answer] = [h("span"), h("div.slot")];
    const setState = (label, text) => {
      const isWaiting = label === "waiting";
      form.hidden = !isWaiting || this.#job.owner !== caller.owner; // Not even an admin may answer.
      state.replaceChildren(badge(label, isWaiting ? "live" : "plain"));
      answer.replaceChildren(...(text === undefined ? [] : [h("pre.value", text)]));
      if (isWaiting) this.#waiting.set(id, setState);
      else this.#waiting.delete(id);
    };
    const send = async ({ value: kind }) => {
      const results = [{ id, ...resultOf(area.value, kind === "raised") }];
      // The service answers only at the program's next call or at its end, unless it refuses.
      setState(kind, area.value);
      try {
        await api(`/jobs/${this.#job.id}/tool_results`, {
          body: { results },
          signal: this.#signal,
        });
      } catch (error) {
        setState("waiting");
        throw error;
      }
    };
    const label = `Result of ${name}`;
    const area = h("textarea.mono", {
      ...VERBATIM,
      "aria-label": label,
      placeholder: "JSON, or an error's text",
      rows: 2,
      required: true,
    });
    const buttons = h(
      "div.end.reversed",
      h("button.primary", { value: "returned" }, "Return"),
      h("button", { value: "raised" }, "Raise an error"),
    );
    const form = actionForm("form", send, area, buttons);
    setState("waiting");
    return h(
      "div.tool-call",
      h("p", h("strong.mono", name), state),
      textBlock(JSON.stringify(given, null, 2)),
      form,
      answer,
    );
  }
}
