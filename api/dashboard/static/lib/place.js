// Brings the reader back to the same place after Back, Forward or a reload. The browser's own
// attempt comes too early, since a page's rows arrive after the page.

const SAVE_DELAY_MS = 200;

let restoring = new AbortController();
let isRestoring = false;
let timer;

function save() {
  clearTimeout(timer);
  if (isRestoring) return;
  const link = document.activeElement.closest("main a")?.getAttribute("href");
  history.replaceState({ scrollY, link }, "");
}

export function keepPlaces() {
  history.scrollRestoration = "manual";
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(save, SAVE_DELAY_MS);
  });
  addEventListener("click", save, { capture: true });
  addEventListener("popstate", () => clearTimeout(timer));
  for (const name of ["wheel", "keydown", "pointerdown"]) {
    addEventListener(name, () => restoring.abort(), { capture: true, passive: true });
  }
}

/** Goes back to `place`, a `history.state`, as `main` fills. It gives up if the reader moves on. */
export function returnTo(place, main, signal) {
  restoring.abort();
  if (!place) return;
  restoring = new AbortController();
  const attempt = () => {
    const link = [...main.querySelectorAll("a")].find((a) => a.getAttribute("href") === place.link);
    link?.focus({ preventScroll: true });
    scrollTo(0, place.scrollY);
    if (Math.abs(scrollY - place.scrollY) < 1 && (link || !place.link)) restoring.abort();
  };
  const observer = new MutationObserver(attempt);
  observer.observe(main, { childList: true, subtree: true });
  isRestoring = true;
  AbortSignal.any([signal, restoring.signal]).addEventListener("abort", () => {
    observer.disconnect();
    isRestoring = false;
  });
  attempt();
}
