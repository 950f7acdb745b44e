// Asks for a key, or offers single sign-on. The field has no name, so that no browser could ever put it in an address.

import { h } from "./dom.js";
import { act } from "./live.js";
import { goToIssuer } from "./oidc.js";
import { button, field, notice, problem, sentence } from "./parts.js";

const WRONG =
  "That key was not accepted. Of `tenant:key:scopes` in `TOOLQ_API_KEYS`, enter only the middle part.";
const UNSENDABLE = "That has a character which no key has. Copy the key again, with nothing around it.";

export function signIn({ refused, error, issuer }, useKey) {
  return h("main.alone", {}, (state) => {
    const onsubmit = ({ target }) => {
      const key = target
        .querySelector("input")
        .value.trim()
        .replace(/^Bearer\s+/i, "");
      state.unsendable = !/^[\x20-\x7e]+$/.test(key);
      if (!state.unsendable) useKey(key);
    };
    return h(
      "form.card.signin",
      { onsubmit },
      h("img", { src: "console/logo.svg", alt: "" }),
      h("h1", {}, "Sign in to toolq"),
      h("p.muted", {}, "The console can do what your key can. The key stays in this tab until you close it."),
      issuer && button("Use single sign-on", () => act(state, () => goToIssuer(issuer)), { kind: "primary" }),
      problem(state.error),
      field("API key", h("input", { type: "password", required: true, autocomplete: "off" })),
      state.unsendable
        ? notice("bad", UNSENDABLE)
        : refused
          ? notice("bad", sentence(WRONG))
          : error?.status !== 401 && problem(error),
      button("Sign in", null, { kind: issuer ? undefined : "primary" }),
    );
  });
}
