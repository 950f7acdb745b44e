// Signing in and out. The chat is shown only to the user whose session this browser has now.

import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { Chat } from "./chat.jsx";

const otherTabs = new BroadcastChannel("session");

function App() {
  const [user, setUser] = useState(); // undefined until it is known, and null for nobody
  const [problem, setProblem] = useState("");

  async function getSession() {
    const reply = await fetch("/token", { method: "POST" });
    if (!reply.ok && reply.status !== 401) throw new Error("There is no token.");
    const session = reply.ok ? await reply.json() : { user: null };
    setUser(session.user);
    return session;
  }

  // Each request gets a new token, so none expires, and none is sent for somebody who has signed out.
  async function toolq(path, options = {}) {
    const session = await getSession();
    if (session.user !== user) throw new Error("The user has signed out.");
    const headers = { ...options.headers, authorization: `Bearer ${session.token}` };
    return fetch(session.url + path, { ...options, headers });
  }

  function refresh() {
    setUser(undefined);
    getSession().catch(() => setTimeout(refresh, 2000));
  }

  useEffect(() => {
    refresh();
    otherTabs.onmessage = refresh;
    window.onpageshow = (event) => event.persisted && refresh(); // Back can restore an old page.
  }, []);

  async function changeSession(method, body) {
    const reply = await fetch("/session", { method, body }).catch(() => null);
    if (!reply || reply.status >= 500) return setProblem("That did not work. Please try again.");
    if (!reply.ok) return setProblem("The name or the password is wrong.");
    setProblem("");
    otherTabs.postMessage("changed");
    refresh();
  }

  return (
    <>
      <header>
        <h1>Accounts payable</h1>
        {user && <button onClick={() => changeSession("DELETE")}>Sign out {user}</button>}
      </header>
      {problem && <p role="alert">{problem}</p>}
      {user === undefined && <p role="status">Connecting…</p>}
      {user === null && (
        <form action={(fields) => changeSession("POST", fields)}>
          <input name="name" aria-label="Name" placeholder="Name" autoComplete="username" required />
          <input name="password" aria-label="Password" placeholder="Password" type="password" required />
          <button>Sign in</button>
        </form>
      )}
      {user && <Chat key={user} toolq={toolq} />}
    </>
  );
}

createRoot(document.querySelector("main")).render(<App />);
