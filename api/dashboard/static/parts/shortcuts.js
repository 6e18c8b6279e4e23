// The keys that work on every page. index.html lists them.

const dialog = document.getElementById("shortcuts");

function moveThroughRows(step) {
  const rows = [...document.querySelectorAll("table.rows tbody tr")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + step]?.querySelector("a, button")?.focus();
}

/** The digits follow the keyboard, so 0 is the tenth of the pages that the key may open. */
function goToPage(digit) {
  document.querySelectorAll("#pages a:not([hidden])")[(digit + 9) % 10]?.click();
}

export function listenForShortcuts() {
  const actions = new Map([
    ["j", () => moveThroughRows(1)],
    ["k", () => moveThroughRows(-1)],
    ["/", () => document.getElementById("search")?.focus()],
    ["?", () => dialog.showModal()],
    ...Array.from({ length: 10 }, (_, digit) => [String(digit), () => goToPage(digit)]),
  ]);
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input, textarea, select");
    if (isTyping && event.key === "Escape") event.target.blur();
    if (isTyping || dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!actions.has(event.key)) return;
    event.preventDefault();
    actions.get(event.key)();
  });
  document.getElementById("help").addEventListener("click", actions.get("?"));
}
