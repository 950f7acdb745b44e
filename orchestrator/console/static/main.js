// Signs in, then shows the page that the address names.

import { agentPage, agentsPage } from "./agents.js";
import { Api } from "./api.js";
import { auditPage } from "./audit.js";
import { chatPage } from "./chat.js";
import { decisionPage } from "./decision.js";
import { drawNow, h, mount } from "./dom.js";
import { frame, sideItem } from "./frame.js";
import { inboxPage, watchInbox } from "./inbox.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { Live } from "./live.js";
import { forgetAll, hasSignedOut, recall, recallKey, rememberKey } from "./memory.js";
import { modelsPage } from "./models.js";
import { findIssuer, tokenFromIssuer } from "./oidc.js";
import { empty, loaded } from "./parts.js";
import { pauseBanner } from "./pauses.js";
import { arrive, leave, scrollToPlace } from "./place.js";
import { schedulesPage } from "./schedules.js";
import { signIn } from "./signin.js";
import { spendingPage } from "./spending.js";
import { toolsPage } from "./tools.js";

// A page is a function of a `PageContext` that gives {view}, and {update} too if it can
// take a new query. `open` is the page at `#/path`, and `openOne` the page at `#/items/id` or `#/path/id`.
const SECTIONS = [
  { path: "jobs", label: "Jobs", picture: "jobs", shortcut: "j", open: jobsPage, openOne: jobPage },
  {
    path: "inbox",
    label: "Inbox",
    picture: "inbox",
    shortcut: "i",
    open: inboxPage,
    items: "calls",
    openOne: decisionPage,
  },
  { path: "scheduled", label: "Scheduled", picture: "queued", shortcut: "d", open: schedulesPage },
  { path: "agents", label: "Agents", picture: "agents", shortcut: "a", open: agentsPage, openOne: agentPage },
  { path: "tools", label: "Tools", picture: "tools", shortcut: "t", open: toolsPage },
  { path: "models", label: "Models", picture: "model", shortcut: "m", open: modelsPage },
  { path: "spending", label: "Spending", picture: "spending", shortcut: "s", open: spendingPage },
  { path: "audit", label: "Audit log", picture: "audit", shortcut: "l", open: auditPage },
  { path: "try", label: "Try it", picture: "chat", shortcut: "c", open: chatPage },
];

let session;
let page;
/** The issuer that offers single sign-on, and why the last sign-in there failed. */
const oidc = {};

/** Stops all that runs with the key, and takes what it read off the screen. */
function stop() {
  session?.life.abort();
  page?.life.abort();
  page = null;
  leave();
}

function start(key) {
  stop();
  const own = { life: new AbortController(), key };
  own.api = new Api(key, own.life.signal, () => {
    if (session !== own) return;
    own.refused = true;
    stop();
    forgetAll();
    drawNow();
    document.querySelector("input").focus();
    findIssuer()
      .then((issuer) => (oidc.issuer = issuer))
      .catch((error) => (oidc.error = error))
      .then(drawNow);
  });
  const identify = async () => {
    own.api.me = await own.api.get("me");
    if (key) rememberKey(key);
    oidc.error = null;
    own.inbox ??= watchInbox(own.api, own.life.signal);
    own.tools ??= new Live(
      own.life.signal,
      () => own.api.all("tools"),
      () => 5000,
    );
    if (!page) route();
    return own.api.me;
  };
  session = own;
  own.identity = new Live(own.life.signal, identify, (me) => (me ? 60_000 : 2000));
}

function signOut() {
  // The rest of the address may name a job or a customer.
  history.replaceState(null, "", `#/${page?.section?.path ?? ""}`);
  stop();
  forgetAll();
  start(null);
}

function route() {
  if (session.life.signal.aborted || !session.api.me) return;
  arrive();
  const [, given, search] = location.hash.match(/^#?\/?([^?]*?)\/?(?:\?(.*))?$/s);
  const [path, query] = [given || "jobs", new URLSearchParams(search)];
  if (page?.path === path && page.update) {
    page.update(query);
    return drawNow();
  }
  const first = !page;
  page?.life.abort();
  const life = new AbortController();
  const [name, id] = path.split("/");
  const section = SECTIONS.find((each) => name === ((id && each.items) || each.path));
  const open = (id ? section?.openOne : section?.open) ?? missingPage;
  const { api, inbox, tools } = session;
  const changed = () => {
    inbox.refresh();
    tools.refresh();
  };
  page = { path, section, life, ...open({ api, signal: life.signal, id, query, inbox, tools, changed }) };
  document.title = `${id ?? section?.label ?? "Not found"} · toolq`;
  drawNow();
  if (!first) document.querySelector("main").focus({ preventScroll: true });
}

function missingPage() {
  return {
    view: () => empty("alert", "There is no such page", h("a", { href: "#/jobs" }, "Go to the jobs")),
  };
}

function view() {
  if (session.refused || (session.key && !page && !recall("key"))) {
    // A token from the issuer is refused only because it has expired, which is no mistake of the person's.
    const refused = session.refused && session.key && session.api.me?.key !== "oidc";
    return signIn({ refused, error: oidc.error ?? session.identity.error, issuer: oidc.issuer }, start);
  }
  if (!page)
    return h(
      "main.alone",
      { key: "waiting" },
      loaded(session.identity, () => null),
    );
  const { me } = session.api;
  const links = SECTIONS.map((section) =>
    sideItem(
      section.picture,
      section.label,
      { href: `#/${section.path}`, "aria-current": section === page.section && "page" },
      section.path === "inbox" && session.inbox.data?.total && h("span.count", {}, session.inbox.data.total),
    ),
  );
  const extras = [
    me.flower_url &&
      sideItem("external", "Flower", { href: me.flower_url, target: "_blank", rel: "noreferrer" }),
    sideItem("book", "API reference", { href: "docs" }),
    me.keys_required && sideItem("leave", "Sign out", { onclick: signOut }),
  ];
  const footer = [
    me.keys_required && [
      h("strong", {}, me.tenant),
      me.key === "oidc" && h("span", {}, me.person),
      h("span", {}, me.scopes.join(", ") || "read only"),
      me.roles.length > 0 && h("span", {}, `Roles: ${me.roles.join(", ")}`),
    ],
    h("span", {}, `toolq ${me.version}`),
  ];
  return frame(
    { home: "#/jobs", links, extras, footer },
    h("div.page", { key: page.path }, pauseBanner(session.tools), page.view()),
  );
}

let lastKey;
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target instanceof Element && event.target.closest("input, textarea, select")) return;
  const section = lastKey === "g" && SECTIONS.find((each) => each.shortcut === event.key);
  const search =
    event.key === "/" && /** @type {HTMLElement} */ (document.querySelector("input[type=search]"));
  lastKey = event.key;
  if (section) location.hash = `#/${section.path}`;
  if (event.key === "n") document.getElementById("next")?.click();
  if (search) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", route);
// The browser may keep this page whole for Back, while its owner signs out on a later one.
addEventListener("pagehide", () => {
  stop();
  drawNow();
});
// A duplicate of a tab has its own copy of the key.
addEventListener("storage", () => hasSignedOut() && signOut());
addEventListener("pageshow", ({ persisted }) => persisted && start(recallKey()));
const token = await tokenFromIssuer().catch((error) => void (oidc.error = error));
if (token) forgetAll();
start(token ?? recallKey());
mount(document.getElementById("app"), view, scrollToPlace);
