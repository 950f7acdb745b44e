// Django only makes the token. Everything else goes straight to toolq.
const form = document.querySelector("form");
const button = form.querySelector("button");
const [messages, draft, status] = ["messages", "draft", "status"].map((id) => document.getElementById(id));
const STATUS_LINES = {
  "job.in_progress": "Working…",
  "job.requires_action": "A member of staff has to look at this.",
  "job.completed": "",
  "job.cancelled": "",
  "job.failed": "Something went wrong. Please try again.",
};
let access, conversation;

async function getToken() {
  const reply = await fetch(form.dataset.tokenUrl, { method: "POST", headers: { "X-CSRFToken": form.dataset.csrf } });
  if (!reply.ok || reply.redirected) throw new Error("The chat is not available. Reload the page.");
  return reply.json();
}

async function toolq(path, options = {}) {
  const send = () =>
    fetch(`${access.url}/v1/${path}`, {
      ...options,
      headers: { ...options.headers, Authorization: `Bearer ${access.token}` },
    });
  access ??= await getToken();
  let reply = await send();
  if (reply.status === 401) {
    access = await getToken();
    reply = await send();
  }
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
