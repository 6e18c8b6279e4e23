// The spec's prose and JSON Schemas, for the API reference.
import { h } from "../lib/dom.js";
import { href } from "../lib/routes.js";

const CONSTRAINTS = {
  default: "default",
  minimum: "at least",
  maximum: "at most",
  maxItems: "most items",
  maxLength: "longest",
  pattern: "pattern",
};

function inline(text) {
  return text.split(/(`[^`]+`|\*\*[^*]+\*\*)/).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return piece[0] === "`" ? h("code", piece.slice(1, -1)) : h("strong", piece.slice(2, -2));
  });
}

/** Renders Markdown's paragraphs, code spans and bold text. */
export function prose(text = "") {
  return text
    .split("\n\n")
    .filter(Boolean)
    .map((paragraph) => h("p", inline(paragraph)));
}

/** Follows a $ref, and merges the keys beside it into its target. */
export function resolve(spec, node) {
  if (!node?.$ref) return node;
  const { $ref, ...own } = node;
  const target = resolve(
    spec,
    $ref
      .split("/")
      .slice(1)
      .reduce((parent, key) => parent[key], spec),
  );
  const merged = { ...target, ...own };
  if (target.properties) merged.properties = { ...target.properties, ...own.properties };
  if (Array.isArray(target.required))
    merged.required = [...target.required, ...(own.required ?? [])];
  return merged;
}

export function typeName(spec, schema = {}) {
  const resolved = resolve(spec, schema);
  if (schema.$ref && resolved.properties) {
    const name = schema.$ref.split("/").at(-1);
    return h("a", { href: href("api", name) }, name);
  }
  const { oneOf, items, additionalProperties, format, type = "any" } = resolved;
  if (oneOf) return oneOf.map((option, index) => [index > 0 && " or ", typeName(spec, option)]);
  if (items) return ["list of ", typeName(spec, items)];
  if (additionalProperties) return ["map to ", typeName(spec, additionalProperties)];
  return format ?? [type].flat().find((name) => name !== "null") ?? "null";
}

function constraints(schema) {
  const values = schema.enum?.filter((value) => value !== null) ?? [];
  const notes = Object.entries(CONSTRAINTS)
    .filter(([keyword]) => keyword in schema)
    .map(([keyword, label]) => `${label} ${schema[keyword]}`);
  return [
    values.length > 0 &&
      h(
        "p",
        values.map((value) => [h("code", value), " "]),
      ),
    notes.length > 0 && h("p.faint", notes.join(" · ")),
  ];
}

/** One row of a list of fields, parameters or answers. */
export function entry(name, notes, description) {
  return h(
    "div.entry",
    h("div", h("span.mono", name), h("div.faint", notes)),
    h("div.prose", description),
  );
}

export function fieldEntry(spec, { name, schema, required, description, in: place }) {
  const resolved = resolve(spec, schema) ?? {};
  const notes = [typeName(spec, schema), place && ` · ${place}`, required && " · required"];
  return entry(name, notes, [prose(description ?? resolved.description), constraints(resolved)]);
}

export function fieldEntries(spec, schema) {
  const { properties = {}, required = [] } = resolve(spec, schema) ?? {};
  return Object.entries(properties).map(([name, property]) =>
    fieldEntry(spec, { name, schema: property, required: required.includes(name) }),
  );
}
