// Builds elements. A string only ever becomes a text node or an attribute's value.

const isShown = (child) => child !== null && child !== undefined && child !== false;
const flatten = (children) => children.flat(Infinity).filter(isShown);

function build(element, classes, contents) {
  const attributes = contents[0]?.constructor === Object ? contents.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (name === "style")
      Object.assign(element.style, value); // The security policy forbids the attribute.
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, contents);
}

/** h("a.name.other", {href, onclick}, ...children). The attributes may be left out. */
export function h(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, contents);
}

export function svg(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, contents);
}

/** Replaces the children. They may be nested in arrays; null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of flatten(children)) element.append(child);
  return element;
}

const controlsIn = (node) => [node, ...(node.querySelectorAll?.("a, button, [tabindex]") ?? [])];

/** If the focus was within the old node, it goes to the same control of the new one. */
function replace(old, node) {
  const focused = controlsIn(old).indexOf(document.activeElement);
  old.replaceWith(node);
  controlsIn(node)[focused]?.focus?.({ preventScroll: true });
}

/** Works like fill(), but keeps unchanged children, so that they keep focus and selection. */
export function refresh(element, ...children) {
  const wanted = [...h("div", children).childNodes];
  wanted.forEach((node, index) => {
    const present = element.childNodes[index];
    if (!present) element.append(node);
    else if (!present.isEqualNode(node)) replace(present, node);
  });
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
}

/**
 * Returns a function that makes `parent` hold one child for each of the items it is given.
 * A child lasts as long as its key does, and is not moved without need, since that drops the focus.
 */
export function keyedList(parent, { keyOf, create, update = () => {} }) {
  let children = new Map();
  return (items) => {
    const previous = children;
    children = new Map(
      items.map((item) => [keyOf(item), previous.get(keyOf(item)) ?? create(item)]),
    );
    for (const [key, child] of previous) if (!children.has(key)) child.remove();
    items.forEach((item, index) => {
      const child = children.get(keyOf(item));
      update(child, item);
      if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index]);
    });
  };
}

/** Saves the content under a type that no browser renders. */
export function saveAs(name, content) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
