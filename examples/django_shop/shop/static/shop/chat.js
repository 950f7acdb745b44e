// Django only makes the token. Everything else goes straight to toolq.
const form = document.getElementById("composer");
const button = form.querySelector("button");
const [messages, draft, status] = ["messages", "draft", "status"].map((id) => document.getElementById(id));
const STATUS_LINES = {
  "job.in_progress": "Working…",
  "job.requires_action": "A member of staff has to look at this.",
  "job.completed": "",
  "job.cancelled": "",
  "job.failed": "Something went wrong. Please try again.",
};
let conversation;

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
  throw new Error("The chat is not available. Reload the page.");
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
  const reply = await fetch(`${url}/v1/${path}`, { ...options, headers });
  if (!reply.ok) throw Object.assign(new Error((await reply.json()).error.message), { status: reply.status });
  return reply;
}

async function showMessages() {
  for (;;) {
    const after = messages.lastChild ? `?after=${messages.lastChild.dataset.position}` : "";
    const page = await (await toolq(`conversations/${conversation}/messages${after}`)).json();
    for (const { role, content, position } of page.data) {
      const paragraph = Object.assign(document.createElement("p"), { className: role, textContent: content });
      paragraph.dataset.position = position;
      messages.append(paragraph);
    }
    if (!page.next) return;
  }
}

// EventSource cannot send a token.
async function* eventsOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries([...block.matchAll(/^(\w+): (.*)$/gm)].map((line) => line.slice(1)));
      if (fields.event) yield { ...fields, data: JSON.parse(fields.data) };
    }
  }
}

async function follow(job) {
  conversation = job.conversation_id;
  const headers = {};
  for (;;) {
    try {
      const reply = await toolq(`conversations/${conversation}/events?from_job=${job.id}`, { headers });
      draft.textContent = "";
      for await (const { id, event, data } of eventsOf(reply)) {
        if (event === "text.delta") draft.append(data.text);
        if (["job.queued", "job.in_progress", "input.joined", "step.completed"].includes(event)) await showMessages();
        if (event === "text.reset" || event === "step.completed") draft.textContent = "";
        if (event in STATUS_LINES) status.textContent = STATUS_LINES[event];
        if (id) headers["Last-Event-ID"] = id;
      }
    } catch (error) {
      if (error.status === 404) return location.reload(); // the conversation has been deleted
    }
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  button.disabled = true;
  try {
    const body = { input: form.message.value, conversation_id: conversation, stream: true, if_busy: "steer" };
    const job = await (await toolq("jobs", { method: "POST", body: JSON.stringify(body) })).json();
    form.reset();
    if (!conversation) follow(job);
  } catch (error) {
    status.textContent = error.message;
  }
  button.disabled = false;
});

try {
  const [latest] = (await (await toolq("jobs?limit=1")).json()).data;
  if (latest) follow(latest);
} catch (error) {
  status.textContent = error.message;
}
button.disabled = false;
