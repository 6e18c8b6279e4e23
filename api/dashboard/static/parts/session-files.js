// A session's files. Any request about them resumes a paused session and keeps an idle one alive,
// so they are listed only when the user asks, or has just used the session.
import { api, encodePath, now, request } from "../lib/api.js";
import { fill, h, saveAs } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { action, confirmed } from "./actions.js";
import { card, empty } from "./blocks.js";
import { revealed } from "./code.js";
import { chooseFiles } from "./field-controls.js";
import { fileList } from "./file-list.js";

const FILES_A_PAGE = 1000;

export class SessionFiles {
  #path;
  #signal;
  #files = null; // It is null until they have been listed.
  #next = null;
  #list = h("div", { tabindex: -1 });
  #note = h("p.faint");
  #listedAt = "";
  #isPaused = false;

  constructor(id, signal) {
    this.#path = `/sessions/${id}/files`;
    this.#signal = signal;
    const buttons = [
      action("button", "List files", () => this.#load()),
      action("button", "Upload", () => this.#upload()),
    ];
    this.node = card(["Files", h("div.end", buttons)], this.#note, this.#list);
  }

  show({ status }) {
    this.node.hidden = status === "ended";
    this.#isPaused = status === "paused";
    this.#drawNote();
  }

  /** Lists them again if they are shown. Call it only after the user has used the session. */
  async update() {
    if (this.#files && !this.#isPaused) await this.#load();
  }

  #drawNote() {
    const cost = this.#isPaused
      ? "Listing, downloading or changing files resumes the session."
      : !this.#files && "Listing them counts as use of the session.";
    this.#note.textContent = [this.#listedAt, cost].filter(Boolean).join(" ");
  }

  #urlOf = (path) => `${this.#path}/${encodePath(path)}`;

  async #load(cursor) {
    const query = { limit: FILES_A_PAGE, cursor };
    const { items, next } = await api(this.#path, { query, signal: this.#signal });
    this.#files = cursor ? [...this.#files, ...items] : items;
    this.#next = next;
    this.#listedAt = `As of ${format.timeOfDay(now())}.`;
    const hadFocus = this.#list.contains(document.activeElement);
    const filterText = this.#list.querySelector("input")?.value;
    const label = `These are the first ${format.number(this.#files.length)}. List more`;
    fill(
      this.#list,
      this.#files.length
        ? fileList(this.#files, this.#downloader, { extra: this.#deleter, filterText })
        : empty("The workspace is empty."),
      next &&
        h(
          "footer.pager",
          action("button.link", label, () => this.#load(next)),
        ),
    );
    if (hadFocus) this.#list.focus();
    this.#drawNote();
  }

  #downloader = ({ path }) =>
    action("button.link", revealed(path), async () => {
      const response = await request(this.#urlOf(path), { signal: this.#signal });
      saveAs(path.split("/").at(-1), await response.blob());
    });

  #deleter = ({ path }) =>
    action("button.quiet.remove", ["×", `Delete ${path}`], async () => {
      if (!(await confirmed(`Delete ${path}?`, "Only a snapshot can bring it back.", "Delete")))
        return;
      await request(this.#urlOf(path), { method: "DELETE" });
      await this.#load();
    });

  async #upload() {
    const chosen = await chooseFiles();
    if (!chosen.length) return;
    await this.#load();
    while (this.#next) await this.#load(this.#next);
    const taken = chosen.filter(({ name }) => this.#files.some(({ path }) => path === name));
    const names = taken.map(({ name }) => name).join(", ");
    if (
      names &&
      !(await confirmed(`Replace ${names}?`, "The present content will be gone.", "Replace"))
    )
      return;
    try {
      for (const file of chosen)
        await request(this.#urlOf(file.name), { method: "PUT", body: file });
    } finally {
      await this.#load();
    }
  }
}
