// Shows the page that the address names, once the caller is known.
//
// A page is a function of {id, query, caller, signal} that returns its nodes, or a promise of them.
// `signal` aborts when the page is left, which ends its requests, polls and streams. A page is
// drawn again when the query changes, unless it `followsQuery` by itself (see lib/routes.js).
import { forgetKey, hasKey, whenKeyIsRefused } from "./lib/api.js";
import { caller, forgetCaller, identifyCaller, whenCallerChanges } from "./lib/caller.js";
import { fill, h, refresh } from "./lib/dom.js";
import { followHealth, watchHealth } from "./lib/health.js";
import { poll } from "./lib/live.js";
import { keepPlaces, returnTo } from "./lib/place.js";
import { currentRoute, href } from "./lib/routes.js";
import { environmentPage, environmentsPage } from "./pages/environments.js";
import { historyOfCodePage, historyPage } from "./pages/history.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { playgroundPage } from "./pages/playground.js";
import { referencePage } from "./pages/reference.js";
import { replicasPage } from "./pages/replicas.js";
import { secretsPage } from "./pages/secrets.js";
import { servicePage } from "./pages/service.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";
import { snapshotsPage } from "./pages/snapshots.js";
import { empty } from "./parts/blocks.js";
import { healthSummary } from "./parts/health.js";
import { listenForShortcuts } from "./parts/shortcuts.js";
import { setUpThemeButton } from "./parts/theme.js";

// Each is at #/NAME, where NAME is its title in lower case. `itemPage` is for #/NAME/ID.
const SECTIONS = [
  { title: "Jobs", page: jobsPage, itemPage: jobPage, followsQuery: true },
  { title: "Sessions", page: sessionsPage, itemPage: sessionPage, followsQuery: true },
  { title: "Snapshots", page: snapshotsPage, followsQuery: true },
  { title: "History", page: historyPage, itemPage: historyOfCodePage, followsQuery: true },
  { title: "Playground", page: playgroundPage },
  { title: "Environments", page: environmentsPage, itemPage: environmentPage, followsQuery: true },
  { title: "Secrets", page: secretsPage },
  { title: "Service", page: servicePage, followsQuery: true },
  { title: "Replicas", page: replicasPage, isForAdmins: true },
  { title: "API", page: referencePage, isPublic: true },
].map((section) => ({ ...section, name: section.title.toLowerCase() }));

const main = document.getElementById("page");
const signOut = document.getElementById("sign-out");
const links = SECTIONS.map(({ name, title }) => h("a", { href: href(name) }, title));

let visit = new AbortController();
let hasShownData = false;
let followingSection = null; // This is the section on show, if it follows the query by itself.

function mayOpen({ page, isPublic, isForAdmins }) {
  if (caller.role === "metrics") return isPublic || page === servicePage;
  return !isForAdmins || caller.role === "admin";
}

function showCaller() {
  links.forEach((link, index) => (link.hidden = !mayOpen(SECTIONS[index])));
  hasShownData ||= Boolean(caller.role);
  signOut.hidden = !(hasKey() && caller.role);
  signOut.title = `Signed in as ${caller.owner}`;
}

function beginVisit(section) {
  visit.abort();
  visit = new AbortController();
  followingSection = null;
  main.ariaBusy = "true";
  document.title = section ? `${section.title} · Cordon` : "Cordon";
  links.forEach((link, index) => (link.ariaCurrent = SECTIONS[index] === section ? "page" : null));
  return visit.signal;
}

function present(nodes) {
  fill(main, nodes);
  main.ariaBusy = null;
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  main.querySelector(".arrival")?.scrollIntoView();
}

async function draw(section, { id, query }, signal) {
  if (!section) return empty("There is no such page.");
  if (!section.isPublic) await identifyCaller(signal);
  else if (hasKey()) identifyCaller(signal).catch(() => {}); // This page can do without.
  signal.throwIfAborted();
  if (caller.role === "metrics" && !mayOpen(section)) return servicePage({ caller, signal });
  if (!mayOpen(section)) return empty("This page needs an admin key.");
  const page = (id && section.itemPage) || section.page;
  if (page === section.page && section.followsQuery) followingSection = section;
  return page({ id, query, caller, signal });
}

/** Draws the page, and keeps trying for as long as the service is the cause of a failure. */
function show(section, route, place) {
  const signal = beginVisit(section);
  poll(signal, async () => {
    try {
      const nodes = await draw(section, route, signal);
      if (signal.aborted) return false;
      present(nodes);
      returnTo(place, main, signal);
      return false;
    } catch (error) {
      if (signal.aborted) return false;
      present(empty(error.message, error.isTransient && h("p", "Trying again…")));
      return error.isTransient === true;
    }
  });
}

function showCurrentRoute() {
  const route = currentRoute();
  const section = SECTIONS.find(({ name }) => name === (route.section || "jobs"));
  if (section === followingSection && !route.id) returnTo(history.state, main, visit.signal);
  else show(section, route, history.state);
}

whenKeyIsRefused((reason) => {
  beginVisit(null);
  forgetCaller();
  // The reload makes sure that nothing which was read with one key stays in memory for the next.
  present(signInPage(reason, hasShownData ? () => location.reload() : showCurrentRoute));
});

signOut.addEventListener("click", () => {
  forgetKey();
  location.reload();
});
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", showCurrentRoute);

fill(document.getElementById("pages"), links);
setUpThemeButton(document.getElementById("theme"));
listenForShortcuts();
keepPlaces();
whenCallerChanges(undefined, showCaller);
showCaller();
followHealth(undefined, (health) =>
  refresh(document.getElementById("health"), healthSummary(health)),
);
watchHealth();
showCurrentRoute();
