// Shows the page that the address names, once the caller is known.
//
// A page is a function of {id, query, caller, signal} that returns its nodes, or a promise of them.
// `signal` aborts when the page is left, which ends its requests, polls and streams.
import { api, forgetKey, hasKey, whenKeyIsRefused } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { currentRoute, href } from "./lib/routes.js";
import { environmentPage, environmentsPage } from "./pages/environments.js";
import { historyOfCodePage, historyPage } from "./pages/history.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { playgroundPage } from "./pages/playground.js";
import { referencePage } from "./pages/reference.js";
import { secretsPage } from "./pages/secrets.js";
import { servicePage } from "./pages/service.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";
import { snapshotsPage } from "./pages/snapshots.js";
import { empty } from "./parts/blocks.js";
import { watchHealth } from "./parts/health.js";
import { listenForShortcuts } from "./parts/shortcuts.js";
import { setUpThemeButton } from "./parts/theme.js";

const SECTIONS = [
  { name: "jobs", title: "Jobs", page: jobsPage, itemPage: jobPage },
  { name: "sessions", title: "Sessions", page: sessionsPage, itemPage: sessionPage },
  { name: "snapshots", title: "Snapshots", page: snapshotsPage },
  { name: "history", title: "History", page: historyPage, itemPage: historyOfCodePage },
  { name: "playground", title: "Playground", page: playgroundPage },
  {
    name: "environments",
    title: "Environments",
    page: environmentsPage,
    itemPage: environmentPage,
  },
  { name: "secrets", title: "Secrets", page: secretsPage },
  { name: "service", title: "Service", page: servicePage },
  { name: "api", title: "API", page: referencePage, isPublic: true },
];

const main = document.getElementById("page");
const signOut = document.getElementById("sign-out");
const links = SECTIONS.map(({ name, title }) => h("a", { href: href(name) }, title));

let caller = null; // This holds the answer of /limits.
let visit = new AbortController();

async function identifyCaller(signal) {
  try {
    return await api("/limits", { signal });
  } catch (error) {
    // A metrics key is the only valid key that may not read /limits.
    if (error.status === 403 && hasKey()) return { role: "metrics", owner: "metrics key" };
    throw error;
  }
}

function beginVisit(section) {
  visit.abort();
  visit = new AbortController();
  document.title = section ? `${section.title} · Cordon` : "Cordon";
  links.forEach((link, index) => (link.ariaCurrent = SECTIONS[index] === section ? "page" : null));
  return visit.signal;
}

function present(nodes) {
  // A page that is drawn again, for a new filter, keeps the focus on the same control.
  const focusedId = main.contains(document.activeElement) && document.activeElement.id;
  fill(main, nodes);
  signOut.hidden = !(hasKey() && caller);
  signOut.title = `Signed in as ${caller?.owner}`;
  const kept = focusedId && focusedId !== main.id && document.getElementById(focusedId);
  if (!kept) scrollTo(0, 0);
  (kept || main.querySelector("[autofocus]") || main).focus({ preventScroll: true });
  main.querySelector(".arrival")?.scrollIntoView();
}

async function draw(section, { id, query }, signal) {
  if (!section) return empty("There is no such page.");
  if (!section.isPublic) caller ??= await identifyCaller(signal);
  const isBarred = caller?.role === "metrics" && !section.isPublic;
  const page = isBarred ? servicePage : (id && section.itemPage) || section.page;
  return page({ id, query, caller, signal });
}

async function showCurrentRoute() {
  const place = currentRoute();
  const section = SECTIONS.find(({ name }) => name === (place.section || "jobs"));
  const signal = beginVisit(section);
  const nodes = await draw(section, place, signal).catch((error) =>
    empty(error.message, h("button", { onclick: showCurrentRoute }, "Try again")),
  );
  if (!signal.aborted) present(nodes);
}

whenKeyIsRefused((reason) => {
  // Nothing that was read with one key may stay in memory for the next.
  const onKey = caller ? () => location.reload() : showCurrentRoute;
  beginVisit(null);
  present(signInPage(reason, onKey));
});

signOut.addEventListener("click", () => {
  forgetKey();
  location.reload();
});
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", showCurrentRoute);

fill(document.getElementById("pages"), links);
setUpThemeButton(document.getElementById("theme"));
listenForShortcuts(links);
watchHealth(document.getElementById("health"));
showCurrentRoute();
