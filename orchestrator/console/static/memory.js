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

export const forgetAll = () => sessionStorage.clear();
