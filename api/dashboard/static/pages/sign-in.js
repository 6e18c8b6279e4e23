import { rememberKey } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field } from "../parts/blocks.js";

/** `refusal` is why the last key was not accepted, or null. */
export function signInPage(refusal, onKey) {
  // Without a name, the key could not end up in a URL even if the form were submitted.
  const input = h("input.mono", {
    type: "password",
    placeholder: "cordon_…",
    pattern: "\\s*[ -~]+\\s*",
    title: "A key is made of ASCII letters, digits and signs",
    autocomplete: "off",
    required: true,
    autofocus: true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    rememberKey(input.value.trim());
    onKey();
  };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "This service needs a key"),
    h(
      "p.soft",
      "Make one on its host with ",
      h("code", "cordon keys create NAME"),
      ". It is kept in this tab alone, until you close it.",
    ),
    field("API key", input),
    refusal && h("p.failure", { role: "alert" }, refusal),
    h("button.primary", "Sign in"),
  );
}
