// What outlives the page, in the browser's storage, with every change undoable.

import { $ } from "./dom.js";
import { emit } from "./events.js";

const cached = new Map(); // all there is, if the browser refuses storage
const changes = { done: [], undone: [] };
let openedStorage;

// Chromium silently drops all writes of a file that opens storage before the browser has registered the page.
// Reading the cookies waits for that.
function openStorage() {
  void document.cookie;
  return localStorage;
}

function withStorage(action) {
  try {
    return action(openedStorage ??= openStorage());
  } catch {
    $("no-storage").hidden = false;
    return null;
  }
}

function parsed(text) {
  try {
    return text === null ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}

// Other local files share this storage, so callers check what they get.
export function stored(key) {
  if (!cached.has(key)) cached.set(key, parsed(withStorage((storage) => storage.getItem(key))));
  return cached.get(key);
}

export function store(entries) {
  for (const [key, value] of entries) {
    cached.set(key, value);
    withStorage((own) => (value === undefined ? own.removeItem(key) : own.setItem(key, JSON.stringify(value))));
  }
  emit("stored");
}

/**
 * One change that can be undone, apart from its `lasting` entries. `about` has its `name`, and may have its `run`.
 * Changes in a row with the same `typing` count as one.
 */
export function commit(entries, about, lasting = []) {
  const last = changes.done.at(-1);
  if (about.typing && about.typing === last?.typing) last.after = [...new Map([...last.after, ...entries])];
  else changes.done.push({ ...about, before: entries.map(([key]) => [key, stored(key)]), after: entries });
  changes.undone = [];
  store([...entries, ...lasting]);
}

function replay(from, to, side) {
  const change = from.pop();
  if (!change) return null;
  to.push(change);
  store(change[side]);
  return change;
}

export const undo = () => replay(changes.done, changes.undone, "before");
export const redo = () => replay(changes.undone, changes.done, "after");
export const changesMade = () => changes.done;

export function startStore() {
  withStorage((storage) => {
    storage.setItem("whowhen.probe", "1");
    storage.removeItem("whowhen.probe");
  });
  // Another tab made a change. An import there comes as thousands of events.
  let pending;
  addEventListener("storage", ({ key }) => {
    if (key === null) cached.clear();
    else cached.delete(key);
    clearTimeout(pending);
    pending = setTimeout(() => emit("stored"));
  });
}
