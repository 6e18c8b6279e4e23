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
