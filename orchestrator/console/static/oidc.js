// Signs in at the OIDC issuer, by the authorization code flow with PKCE.

import { recall, remember } from "./memory.js";

const home = () => location.origin + location.pathname;
const encoded = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
const random = () => encoded(crypto.getRandomValues(new Uint8Array(32)));

async function ask(options) {
  const reply = await fetch("sign-in", { ...options, cache: "no-store" });
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error.message);
  return body;
}

/** The issuer's sign-in page, or null if the console takes only keys. */
export const findIssuer = () => ask({});

export async function goToIssuer(issuer) {
  if (!isSecureContext) throw new Error("Single sign-on needs the console to be served over HTTPS.");
  const [state, verifier] = [random(), random()];
  const challenge = encoded(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier)));
  const url = new URL(issuer.url);
  const flow = { response_type: "code", code_challenge: challenge, code_challenge_method: "S256" };
  for (const pair of Object.entries({ ...issuer.query, ...flow, state, redirect_uri: home() })) {
    url.searchParams.set(...pair);
  }
  remember("oidc", { state, verifier, page: location.hash });
  location.assign(url);
}

/** The token, if the issuer has just sent the browser back. */
export async function tokenFromIssuer() {
  const [answer, begun] = [new URLSearchParams(location.search), recall("oidc")];
  if (!answer.has("state")) return null;
  history.replaceState(null, "", home() + (begun?.page ?? ""));
  remember("oidc", null);
  // Otherwise a link could sign its reader in as whoever made the link.
  if (answer.get("state") !== begun?.state)
    throw new Error("That sign-in did not begin here. Sign in again.");
  if (!answer.has("code")) throw new Error(`The issuer refused the sign-in: ${answer.get("error")}.`);
  const headers = { code: answer.get("code"), "code-verifier": begun.verifier, "redirect-uri": home() };
  return (await ask({ method: "POST", headers })).token;
}
