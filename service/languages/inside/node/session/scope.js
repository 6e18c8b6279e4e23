// The variables that last from call to call. They are properties of the global object, so a later
// call may declare one again, and functions from earlier calls then see the new one.
"use strict";

// Libraries rely on Node's own globals, so a call's `function process()` or `const URL` must not
// replace one. Such a shadow is a parameter of each call that uses it, and a change of one copy is
// passed on to the others between statements.
const NODES_OWN = new Set(Object.getOwnPropertyNames(globalThis));
const shadows = new Map();
const copies = [];

const everDeclared = new Set();
const everAssigned = new Set();
const offered = new Set();

function define(name, descriptor) {
  Object.defineProperty(globalThis, name, { ...descriptor, configurable: true, enumerable: true });
}

function refuseAssignment() {
  throw new TypeError("Assignment to constant variable.");
}

// Outside strict mode only a setter can refuse an assignment aloud. Its getter makes a loop ten
// times slower, so a constant gets one only if some code might assign to it.
function initialize(name, kind, value) {
  if (kind !== "const" || !everAssigned.has(name))
    define(name, { value, writable: kind !== "const" });
  else define(name, { get: () => value, set: refuseAssignment });
}

function noteAssigned(name) {
  everAssigned.add(name);
  const { writable, value } = Object.getOwnPropertyDescriptor(globalThis, name) ?? {};
  if (writable === false && everDeclared.has(name) && !NODES_OWN.has(name))
    initialize(name, "const", value);
}

// Until its declaration has run, a variable is as it was before the call. Returns a function that
// keeps it so if the declaration has still not run.
function declare(name, kind) {
  const before = Object.getOwnPropertyDescriptor(globalThis, name);
  const set = (value) => initialize(name, kind, value);
  const get = () => {
    if (!before) throw new ReferenceError(`Cannot access '${name}' before initialization`);
    return before.get ? before.get() : before.value;
  };
  if (kind === "var") set(before && get());
  else define(name, { get, set });
  return () => {
    if (Object.getOwnPropertyDescriptor(globalThis, name)?.set !== set) return;
    if (before) define(name, before);
    else delete globalThis[name];
  };
}

// Takes what rewrite.js found in a call. Returns a function for the end of that call.
function declareAll({ declared, assigned }) {
  assigned.forEach(noteAssigned);
  const endings = [];
  for (const [name, kind] of declared) {
    everDeclared.add(name);
    if (!NODES_OWN.has(name)) endings.push(declare(name, kind));
  }
  return () => endings.forEach((end) => end());
}

// Returns the shadows that a call needs as parameters, with any that it declares.
function shadowsFor({ declared, used }) {
  shareShadows();
  for (const name of declared.keys())
    if (NODES_OWN.has(name) && !shadows.has(name)) shadows.set(name, globalThis[name]);
  return new Map([...shadows].filter(([name]) => used.has(name) || declared.has(name)));
}

// `read` returns an object of a call's parameters, and `write` takes one.
function addCopies(read, write) {
  copies.push({ read, write });
}

function shareShadows() {
  const changes = copies
    .flatMap(({ read }) => Object.entries(read()))
    .filter(([name, value]) => !Object.is(value, shadows.get(name)));
  if (!changes.length) return;
  for (const [name, value] of changes) shadows.set(name, value);
  for (const { write } of copies) write(Object.fromEntries(shadows));
}

// Sets a variable that the session offers, unless a call has taken the name.
function offer(name, value) {
  offered.add(name);
  if (!everDeclared.has(name)) initialize(name, "let", value);
}

function listNames() {
  const isUsers = (name) => !NODES_OWN.has(name) && (!offered.has(name) || everDeclared.has(name));
  return [...Object.keys(globalThis).filter(isUsers), ...shadows.keys()];
}

module.exports = { addCopies, declareAll, listNames, offer, shadowsFor, shareShadows };
