// Runs each line of its input as the body of an async function, and prints what that returns.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import { createOpenAI } from "@ai-sdk/openai";
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport, generateText } from "ai";

// As a page that has just been loaded. `Chat` is what `useChat` holds.
async function openChat(url, token) {
  const [api, headers] = [`${url}/v1/ui/vercel`, { Authorization: `Bearer ${token}` }];
  const history = async () => (await fetch(`${api}/support/messages`, { headers })).json();
  const transport = new DefaultChatTransport({ api, headers });
  return Object.assign(new Chat({ id: "support", messages: await history(), transport }), { history });
}

function openThread(url, token) {
  return new HttpAgent({ url: `${url}/v1/ui/ag-ui`, threadId: "thread", headers: { Authorization: `Bearer ${token}` } });
}

Object.assign(globalThis, { createOpenAI, generateText, openChat, openThread, AI_SDK_LOG_WARNINGS: false });
const AsyncFunction = openChat.constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const { code, values } = JSON.parse(line);
  const run = new AsyncFunction(...Object.keys(values), code);
  const outcome = await run(...Object.values(values)).then((value) => ({ value }), (error) => ({ error: error.stack }));
  console.log(JSON.stringify(outcome));
}
process.exit();
