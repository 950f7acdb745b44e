// The chat. `toolq(path, options)` is a fetch that adds toolq's address and the user's token.

import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, getToolName, isToolUIPart } from "ai";
import { useEffect, useState } from "react";

const API = "/v1/ui/vercel";
const CHAT = "invoices"; // toolq keeps one conversation of this name for each user.
const POLL_MS = 2000;
const CALL_STATUS = { queued: "waiting", in_progress: "running", awaiting_approval: "awaiting approval" };

const isAnswering = (message) => ["queued", "in_progress"].includes(message.metadata?.status);

export function Chat({ toolq }) {
  const chat = useChat({ id: CHAT, transport: new DefaultChatTransport({ api: API, fetch: toolq }) });
  const busy = chat.status === "submitted" || chat.status === "streaming";
  const unsent = !busy && chat.messages.at(-1)?.role === "user";
  const { loaded, offline } = useHistory(chat, toolq, busy || unsent);
  const [uploading, setUploading] = useState(false);
  const [problem, setProblem] = useState("");
  const answer = chat.messages.find(isAnswering);

  async function send(event) {
    event.preventDefault();
    const form = event.currentTarget;
    const [text, file] = [form.elements.text.value.trim(), form.elements.file.files[0]];
    if (!text && !file) return;
    setProblem("");
    setUploading(Boolean(file));
    try {
      const files = file ? [await upload(toolq, file)] : [];
      form.reset();
      chat.sendMessage({ text, files });
    } catch {
      setProblem("The file could not be uploaded. It may be too large.");
    }
    setUploading(false);
  }

  // useChat's own `stop` only closes the stream, and the job would go on. An answer has its job's id.
  async function stop() {
    const reply = await toolq(`/v1/jobs/${answer.id}/cancel`, { method: "POST" }).catch(() => null);
    setProblem(reply?.ok ? "" : "It could not be stopped. Please try again.");
  }

  return (
    <>
      <div role="log" aria-busy={busy}>
        <div>
          {chat.messages.map((message) => (
            <Message key={message.id} {...message} />
          ))}
        </div>
      </div>
      {offline && <p role="status">Reconnecting…</p>}
      {problem && <p role="alert">{problem}</p>}
      {unsent && (
        <p role="alert">
          {/* The message keeps its id, so toolq makes one job of it even if the first try arrived. */}
          Your message may not have arrived. <button onClick={() => chat.regenerate()}>Try again</button>
        </p>
      )}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" autoComplete="off" readOnly={uploading} autoFocus />
        <input name="file" aria-label="Invoice" type="file" accept="application/pdf,image/*" />
        <button disabled={!loaded || busy || uploading}>Send</button>
        <button type="button" disabled={!answer} onClick={stop}>
          Stop
        </button>
      </form>
    </>
  );
}

// Reads the history at first, and again while toolq says that more will come, as after an approval or a
// lost connection. If a job is answering, its stream is resumed.
function useHistory({ messages, setMessages, resumeStream }, toolq, paused) {
  const [loaded, setLoaded] = useState(false);
  const [failures, setFailures] = useState(0);

  useEffect(() => {
    if (paused || (loaded && !messages.some((message) => message.metadata?.pending))) return;
    let outdated = false;
    async function read() {
      const history = await toolq(`${API}/${CHAT}/messages`).then(jsonOf).catch(() => null);
      if (outdated) return;
      setFailures(history ? 0 : failures + 1);
      if (!history) return;
      setLoaded(true);
      setMessages(history);
      if (history.some(isAnswering)) resumeStream();
    }
    const timer = setTimeout(read, loaded || failures ? POLL_MS : 0);
    return () => {
      outdated = true;
      clearTimeout(timer);
    };
  }, [paused, loaded, failures, messages]);

  return { loaded, offline: failures > 0 && !paused };
}

async function upload(toolq, file) {
  const body = new FormData();
  body.append("file", file);
  const { id } = await toolq("/v1/files", { method: "POST", body }).then(jsonOf);
  return { type: "file", url: `/v1/files/${id}/content`, mediaType: file.type, filename: file.name };
}

function jsonOf(reply) {
  if (!reply.ok) throw new Error(`toolq answered ${reply.status}.`);
  return reply.json();
}

function Message({ role, parts, metadata }) {
  return (
    <article className={role}>
      {parts.map((part, index) => (
        <Part key={index} part={part} />
      ))}
      {metadata?.status === "cancelled" && <small>Stopped.</small>}
      {metadata?.error && <small>Something went wrong, and there is no answer.</small>}
    </article>
  );
}

function Part({ part }) {
  if (part.type === "text") return <p dir="auto">{part.text}</p>;
  if (part.type === "file") return <small>{part.filename ?? "A file"}</small>;
  if (!isToolUIPart(part)) return null;
  const { status } = part.toolMetadata;
  return <small>{`${getToolName(part).replaceAll("_", " ")}: ${CALL_STATUS[status] ?? status}`}</small>;
}
