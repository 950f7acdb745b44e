// What the console remembers for whoever is signed in. It lasts through reloads, and all of it ends with
// the tab or at sign-out, so nothing of one person's reaches the next.

export const randomId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const recall = (name) => JSON.parse(sessionStorage.getItem(`toolq:${name}`));

export function remember(name, value) {
  try {
    if (value === null) sessionStorage.removeItem(`toolq:${name}`);
    else sessionStorage.setItem(`toolq:${name}`, JSON.stringify(value));
  } catch {
    // The storage is full. The page has its own copy, which only a reload loses.
  }
}

// Firefox can give a page that it kept for Back an old copy of `sessionStorage`, key and all. So each
// sign-in has a random id, and those that have ended are listed where every page sees the same.
const ENDED = "toolq.ended";
const MOST_ENDED = 200;
const ended = () => JSON.parse(localStorage.getItem(ENDED)) ?? [];

export function rememberKey(key) {
  remember("key", key);
  remember("signIn", recall("signIn") ?? randomId());
}

export const hasSignedOut = () => ended().includes(recall("signIn"));

export function recallKey() {
  if (hasSignedOut()) sessionStorage.clear();
  return recall("key");
}

export function forgetAll() {
  const id = recall("signIn");
  sessionStorage.clear();
  if (id) localStorage.setItem(ENDED, JSON.stringify([id, ...ended()].slice(0, MOST_ENDED)));
}
