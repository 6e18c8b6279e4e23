// Lists of files, of a job or of a session.
import { encodePath, urlWithToken } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { revealed } from "./code.js";
import { IMAGE_TYPES } from "./results.js";

const FILES_AT_A_TIME = 200;
const FEWEST_TO_FILTER = 12;
const MAX_PREVIEWS = 12;

/**
 * `link` makes the element that downloads a file, and `extra` what else its row has. A list that
 * replaces another starts with that one's `filterText`.
 */
export function fileList(files, link, { extra = () => null, filterText = "" } = {}) {
  const [list, footer] = [h("ul.files"), h("footer.pager")];
  const row = (file) =>
    h("li", h("span.path.mono", link(file)), h("span.soft", format.size(file.size)), extra(file));
  let waiting = [];
  const showMore = () => {
    const rows = waiting.splice(0, FILES_AT_A_TIME).map(row);
    list.append(...rows);
    const onclick = () => showMore()[0].querySelector("a, button").focus();
    const label = `Show more (${format.number(waiting.length)} left)`;
    fill(footer, waiting.length > 0 && h("button", { onclick }, label));
    return rows;
  };
  const filterBy = (part) => {
    waiting = files.filter(({ path }) => path.toLowerCase().includes(part.toLowerCase()));
    fill(list, !waiting.length && h("li.faint", "No path has that in it."));
    showMore();
  };
  filterBy(filterText.trim());
  const filter = h("input", {
    type: "search",
    value: filterText,
    "aria-label": "Filter the files",
    placeholder: `Filter ${format.plural(files.length, "file")}`,
    oninput: ({ target }) => filterBy(target.value.trim()),
  });
  return [
    (files.length >= FEWEST_TO_FILTER || filterText !== "") && h("div.file-filter", filter),
    list,
    footer,
  ];
}

export function jobFiles(job) {
  const urlOf = (file) => urlWithToken(job, `files/${encodePath(file.path)}`);
  const preview = (file) =>
    h(
      "figure",
      h("img.picture", { src: urlOf(file), alt: file.path }),
      h("figcaption", revealed(file.path)),
    );
  const images = job.files.filter((file) => IMAGE_TYPES.includes(file.media_type));
  return [
    images.length > 0 && h("div.previews", images.slice(0, MAX_PREVIEWS).map(preview)),
    fileList(job.files, (file) =>
      h("a", { href: urlOf(file), download: true }, revealed(file.path)),
    ),
  ];
}
