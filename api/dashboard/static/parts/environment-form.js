// Asks for an environment's build, from a list of packages as a requirements file has it.
import { api, exists } from "../lib/api.js";
import { forgetDraft, loadDraft, saveDraft } from "../lib/drafts.js";
import { h } from "../lib/dom.js";
import { actionForm, confirmed } from "./actions.js";
import { field } from "./blocks.js";
import { VERBATIM } from "./editor.js";

const packagesIn = (text) =>
  text
    .split("\n")
    .map((line) => line.replace(/(^|\s)#.*/, "").trim())
    .filter(Boolean);

/** Makes a new environment unless `present` is one. `onBuild` gets it once its build has begun. */
export function environmentForm(present, onBuild) {
  const draftName = `environment.${present?.name ?? ""}`;
  const draft = loadDraft(draftName) ?? {
    name: present?.name,
    packages: present?.packages.join("\n"),
  };
  const oninput = () => saveDraft(draftName, { name: name.value, packages: packages.value });
  const name = h("input.mono", {
    ...VERBATIM,
    value: draft.name,
    placeholder: "agent-data",
    required: true,
    pattern: "\\s*[\\w\\-][\\w.\\-]*\\s*",
    title: "Letters, digits, dots, dashes and underscores",
    oninput,
  });
  const attributes = { ...VERBATIM, rows: 5, placeholder: "pandas\nnumpy==2.1.*", oninput };
  const packages = h("textarea.mono", attributes, draft.packages);

  const build = async () => {
    const path = `/environments/${encodeURIComponent(name.value.trim())}`;
    if (present || (await exists(path))) {
      const consequence =
        "Once the build has succeeded, every key's runs get the new packages in place of the present ones.";
      if (!(await confirmed(`Rebuild ${name.value.trim()}?`, consequence, "Rebuild"))) return;
    }
    const built = await api(path, {
      method: "PUT",
      body: { packages: packagesIn(packages.value) },
    });
    forgetDraft(draftName);
    onBuild(built);
  };
  return actionForm(
    "form.card",
    build,
    h("header", h("h2", present ? "Build it again" : "A new environment")),
    h("div.fields", !present && field("Name", name), field("Packages, one on each line", packages)),
    h("div.submit", h("button.primary", present ? "Rebuild" : "Build")),
  );
}
