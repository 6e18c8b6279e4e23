// The API reference, made from /openapi.json.
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import { heading } from "../parts/blocks.js";
import { curlExample } from "../parts/curl.js";
import { entry, fieldEntries, fieldEntry, prose, resolve, typeName } from "../parts/schema.js";

const METHOD_TONES = { get: "live", post: "good", put: "warn", patch: "warn", delete: "bad" };

function operationsOf(spec) {
  return Object.entries(spec.paths).flatMap(([path, item]) =>
    Object.keys(item)
      .filter((method) => method in METHOD_TONES)
      .map((method) => ({ ...item[method], path, method })),
  );
}

function answerEntry(spec, [status, response]) {
  const { description, content = {} } = resolve(spec, response);
  const [mediaType, { schema } = {}] = Object.entries(content)[0] ?? [];
  return entry(status, schema?.$ref ? typeName(spec, schema) : mediaType, prose(description));
}

function group(title, entries) {
  return entries.length > 0 && [h("h4", title), entries];
}

/** Makes a collapsible section, which starts open only if the address names it. */
function topic(id, chosenId, summary, ...contents) {
  const isChosen = id === chosenId;
  return h(
    `details.topic${isChosen ? ".arrival" : ""}`,
    { open: isChosen },
    h("summary", { id: `topic-${id}` }, summary),
    h("div", contents),
  );
}

function operationTopic(spec, operation, chosenId) {
  const { operationId, method, path, summary, description, parameters = [], responses } = operation;
  const body = Object.values(resolve(spec, operation.requestBody)?.content ?? {})[0];
  const verb = h(`span.badge.method.${METHOD_TONES[method]}`, method.toUpperCase());
  return topic(
    operationId,
    chosenId,
    [verb, h("span.mono", path), h("span.soft", summary)],
    h("div.prose", prose(description)),
    curlExample(spec, operation, body),
    group(
      "Parameters",
      parameters.map((parameter) => fieldEntry(spec, resolve(spec, parameter))),
    ),
    group("Body", fieldEntries(spec, body?.schema)),
    group(
      "Answers",
      Object.entries(responses).map((answer) => answerEntry(spec, answer)),
    ),
  );
}

function schemaTopics(spec, chosenId) {
  return Object.entries(spec.components.schemas).map(([name, schema]) => {
    const entries = fieldEntries(spec, schema);
    const introduction = h("div.prose", prose(schema.description));
    return entries.length > 0 && topic(name, chosenId, h("span.mono", name), introduction, entries);
  });
}

function chapter({ name, description }, chosenId, topics) {
  return h(
    `section.chapter${`about-${name}` === chosenId ? ".arrival" : ""}`,
    h("h2", name),
    h("div.prose.soft", prose(description)),
    h("div.card", topics),
  );
}

export async function referencePage({ id, signal }) {
  const spec = await api("/openapi.json", { signal });
  const operations = operationsOf(spec);
  const topicsOf = ({ name }) =>
    operations
      .filter(({ tags }) => tags.includes(name))
      .map((operation) => operationTopic(spec, operation, id));
  const objects = { name: "Objects", description: "What requests and answers are made of." };
  const contents = [...spec.tags, objects].map(({ name }) =>
    h("a", { href: href("api", `about-${name}`) }, name),
  );
  return h(
    "div.reference",
    h("nav.contents", { "aria-label": "Contents" }, contents),
    h(
      "div.stack",
      heading(
        "API",
        h("span.soft", spec.info.summary),
        h("a.button.end", { href: "/openapi.yaml", download: true }, "openapi.yaml"),
      ),
      h("div.prose", prose(spec.info.description)),
      spec.tags.map((tag) => chapter(tag, id, topicsOf(tag))),
      chapter(objects, id, schemaTopics(spec, id)),
    ),
  );
}
