// Addresses within the dashboard: #/SECTION/ID?QUERY.

/** Builds a string such as "?a=1", and leaves out the parameters that have no value. */
export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function href(section, id = "", query = {}) {
  return `#/${section}${id && `/${encodeURIComponent(id)}`}${queryString(query)}`;
}

export function go(...place) {
  location.hash = href(...place);
}

/** Other characters are stripped from the id, so that a link cannot redirect an API request. */
export function currentRoute() {
  const [, section, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return {
    section,
    id: id.replace(/^\.+|[^\w.-]/g, "_"),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Changes the address's filters, and goes back to the start of the list. */
export function narrow(change) {
  const { section, id, query } = currentRoute();
  go(section || "jobs", id, { ...query, cursor: null, ...change });
}

/**
 * Calls `follow(values, signal)` with the named parameters of the address, now and whenever one of
 * them changes. The signal that it gets aborts at the next change, or with the page's.
 */
export function followQuery(names, pageSignal, follow) {
  let last, current;
  const check = () => {
    const { query } = currentRoute();
    const values = Object.fromEntries(names.map((name) => [name, query[name]]));
    if (queryString(values) === last) return;
    last = queryString(values);
    current?.abort();
    current = new AbortController();
    follow(values, AbortSignal.any([pageSignal, current.signal]));
  };
  addEventListener("hashchange", check, { signal: pageSignal });
  check();
}
