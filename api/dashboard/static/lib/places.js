// Addresses within the dashboard: #/SECTION/ID?QUERY.

/** "?a=1", without the parameters that have no value. */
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

/** The id keeps only what ids are made of, so that a link cannot steer a request to another route. */
export function currentPlace() {
  const [, section, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return {
    section,
    id: id.replace(/^\.+|[^\w.-]/g, "_"),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}
