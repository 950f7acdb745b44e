// Django only makes the token. Everything else goes straight to toolq.
const form = document.getElementById("composer");
const button = form.querySelector("button");
const [log, status, problem] = ["messages", "status", "problem"].map((id) => document.getElementById(id));
// toolq keeps each customer's chats apart, so one id serves every customer, tab and visit.
const CHAT = "support";
const OFFLINE = "We cannot reach the support desk. Trying again…";
let messages = [];
let following; // aborts the reading of the chat when a newer one takes over

// The page belongs to one customer. Once they are no longer the one signed in, it shows and sends nothing.
function leave() {
  document.body.replaceChildren();
  location.reload();
}

async function getToken() {
  const headers = { "X-CSRFToken": form.dataset.csrf };
  const reply = await fetch(form.dataset.tokenUrl, { method: "POST", headers, redirect: "manual" });
  const access = reply.ok ? await reply.json() : null;
  if (access?.user === form.dataset.user) return access;
  // Django redirects after a sign-out, and refuses the old CSRF token after a new sign-in.
  if (access || reply.type === "opaqueredirect" || reply.status === 403) leave();
  throw new Error("Django gave no token.");
}

const checkCustomer = () => getToken().catch(() => {});
const session = new BroadcastChannel("session");
session.onmessage = checkCustomer;
session.postMessage("changed");
addEventListener("focus", checkCustomer);
// The browser may keep the page for Back, and would show it again without asking Django.
addEventListener("pagehide", () => document.body.replaceChildren());
addEventListener("pageshow", (event) => event.persisted && leave());

// Each request gets a new token, so none is made in the name of a customer who has signed out.
async function toolq(path, options = {}) {
  const { url, token } = await getToken();
  const headers = { ...options.headers, Authorization: `Bearer ${token}` };
  const reply = await fetch(`${url}/v1/ui/vercel${path}`, { ...options, headers });
  if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status });
  return reply;
}

function statusLine() {
  const answers = messages.filter((message) => message.role === "assistant");
  const waits = (part) => part.toolMetadata?.status === "awaiting_approval";
  const last = answers.at(-1)?.metadata.status;
  if (last === "queued" || last === "in_progress") return "Working…";
  if (answers.some((answer) => answer.parts.some(waits))) return "A member of staff has to look at this.";
  if (answers.some((answer) => answer.metadata.pending)) return "Working…";
  return last === "failed" ? "Something went wrong. Please try again." : "";
}

// Paragraphs are kept, so that a selection stays and a screen reader hears only what is new.
function show() {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const texts = messages.flatMap(({ role, parts }) => parts.filter((part) => part.text).map(({ text }) => [role, text]));
  texts.forEach(([role, text], at) => {
    const paragraph = log.children[at] ?? log.appendChild(document.createElement("p"));
    paragraph.className = role;
    if (paragraph.textContent !== text) paragraph.textContent = text;
  });
  while (log.children.length > texts.length) log.lastChild.remove();
  status.textContent = statusLine();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

// EventSource cannot send a token.
async function* chunksOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice(6)));
  }
}

// Shows the open answer as it is written. Its stream starts from the answer's beginning.
async function showAnswer(reply) {
  let answer;
  for await (const chunk of chunksOf(reply)) {
    if (chunk.type === "start") answer = messages.find(({ id }) => id === chunk.messageId);
    if (!answer) return; // It is newer than the history, which the next round reads again.
    if (chunk.type === "reset-step") answer.parts = answer.parts.filter((part) => part.type !== "text");
    if (chunk.type === "text-start") answer.parts.push({ type: "text", text: "" });
    if (chunk.type === "text-delta") answer.parts.at(-1).text += chunk.delta;
    if (chunk.type === "finish") answer.metadata = chunk.messageMetadata;
    if (chunk.type === "text-delta" || chunk.type === "finish") show();
  }
}

// Reads the chat until nothing is pending. That covers an approval, a lost connection and a failed first load.
async function follow() {
  following?.abort();
  const { signal } = (following = new AbortController());
  while (!signal.aborted) {
    try {
      messages = await (await toolq(`/${CHAT}/messages`, { signal })).json();
      if (problem.textContent === OFFLINE) problem.textContent = "";
      show();
      if (!messages.some((message) => message.metadata?.pending)) return;
      const reply = await toolq(`/${CHAT}/stream`, { signal });
      if (reply.status === 200) await showAnswer(reply);
    } catch {
      if (!signal.aborted) problem.textContent ||= OFFLINE;
    }
    await new Promise((resume) => setTimeout(resume, 2000));
  }
}

const tabs = new BroadcastChannel("chat");
tabs.onmessage = follow;
addEventListener("focus", follow);

// A message keeps its id until toolq has taken it, so sending it again after a lost reply makes no second job.
let unsent;
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = form.message.value.trim();
  if (!text || button.disabled) return;
  if (unsent?.text !== text) unsent = { text, id: crypto.getRandomValues(new Uint32Array(4)).join(".") };
  const message = { id: unsent.id, role: "user", parts: [{ type: "text", text }] };
  button.disabled = true;
  form.message.value = problem.textContent = "";
  try {
    const body = JSON.stringify({ id: CHAT, message });
    const reply = await toolq("", { method: "POST", body, signal: AbortSignal.timeout(20_000) });
    unsent = undefined;
    reply.body.cancel(); // The job goes on, and follow() shows it in every tab.
    log.scrollTop = log.scrollHeight;
  } catch (error) {
    form.message.value = `${text} ${form.message.value}`.trim();
    problem.textContent =
      error.status === 429 ? "That was a lot at once. Please wait a moment." : "Your message may not have arrived. Please send it again.";
  }
  button.disabled = false;
  tabs.postMessage("sent");
  follow();
});

button.disabled = false;
follow();
