// Buttons and forms that change something. Each acts once, however it is pressed, and says why
// it failed.
import { h } from "../lib/dom.js";

/** An act may be over before the second click of a double click, so being busy is not enough. */
const isRepeat = (event) => event.detail > 1 || event.repeat;

/** A held Enter would press a button, or submit a form, again and again. */
function ignoreHeldEnter(event) {
  if (event.key === "Enter" && event.repeat && !event.target.matches("textarea")) {
    event.preventDefault();
  }
}

/** `buttons` are marked, and not disabled, because a disabled button loses the focus. */
function oneAtATime(buttons, failure, act) {
  let isBusy = false;
  const setBusy = (value) => {
    isBusy = value;
    for (const button of buttons()) button.ariaDisabled = value || null;
  };
  return async (...given) => {
    if (isBusy) return;
    setBusy(true);
    failure.textContent = "";
    try {
      await act(...given);
    } catch (error) {
      failure.textContent = error.message;
    }
    setBusy(false);
  };
}

/** A button. `label` may be [text, a fuller name for those who cannot see what is beside it]. */
export function action(selector, label, act) {
  const [text, name] = [label].flat();
  const failure = h("span.failure", { role: "alert" });
  const perform = oneAtATime(() => [button], failure, act);
  const onclick = (event) => isRepeat(event) || perform();
  const attributes = { type: "button", "aria-label": name, onclick, onkeydown: ignoreHeldEnter };
  const button = h(selector, attributes, text);
  return h("span.action", failure, button);
}

const SUBMITTERS = "button:not([type=button])";

/**
 * A form whose `act` gets the button that was pressed. Ctrl+Enter presses the first, and with Shift
 * the last.
 */
export function actionForm(selector, act, ...contents) {
  const failure = h("p.failure", { role: "alert" });
  const submitters = () => [...form.querySelectorAll(SUBMITTERS)];
  const perform = oneAtATime(submitters, failure, act);
  const form = h(selector, { autocomplete: "off" }, contents, failure);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    perform(event.submitter);
  });
  form.addEventListener("input", () => (failure.textContent = ""));
  form.addEventListener("click", (event) => {
    if (isRepeat(event) && event.target.closest(SUBMITTERS)) event.preventDefault();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return ignoreHeldEnter(event);
    event.preventDefault();
    if (!event.repeat) form.requestSubmit(submitters().at(event.shiftKey ? -1 : 0));
  });
  return form;
}

/** Asks before something is lost, and resolves to whether the user chose `verb`. */
export function confirmed(question, consequence, verb) {
  const answer = (selector, value, label) =>
    h(selector, { onclick: (event) => isRepeat(event) || dialog.close(value) }, label);
  const onkeydown = (event) => {
    event.stopPropagation(); // The page's shortcuts must not act behind the question.
    ignoreHeldEnter(event);
  };
  const dialog = h(
    "dialog.question",
    { role: "alertdialog", "aria-label": question, onkeydown },
    h("h2", question),
    h("p.soft", consequence),
    h("div.end", answer("button", "", "Cancel"), answer("button.danger", "yes", verb)),
  );
  document.body.append(dialog);
  dialog.showModal();
  const open = new AbortController();
  addEventListener("hashchange", () => dialog.close(), { signal: open.signal });
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      open.abort();
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
