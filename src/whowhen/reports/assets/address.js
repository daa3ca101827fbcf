// The address names the run and the step, so that Back, a reload and a link all lead there.

import { groupWithId } from "./causes.js";
import { patterns, runs, summary } from "./data.js";
import { on } from "./events.js";
import { listing, relist } from "./listing.js";
import { openRun } from "./moves.js";
import { go, view } from "./view.js";

const RETRY = 1000; // milliseconds
let retry;

function addressOf({ run, step }) {
  if (!run) return "#patterns";
  const group = listing.group && { in: listing.group.id };
  return `#${new URLSearchParams({ run: run.title, step, ...group })}`;
}

function writeAddress({ jump = false } = {}) {
  const address = addressOf(view);
  clearTimeout(retry);
  if (address === location.hash) return;
  try {
    history[jump ? "pushState" : "replaceState"](null, "", address);
  } catch {
    return; // a sandboxed frame
  }
  // Browsers ignore changes that come too often, as from a key that is held down.
  if (address !== location.hash) retry = setTimeout(writeAddress, RETRY);
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const run = runs.find((own) => own.title === asked.get("run"));
  const step = Number.parseInt(asked.get("step"));
  const how = { jump: false };
  if (asked.get("in") !== (listing.group?.id ?? null)) relist({ group: groupWithId(asked.get("in")) });
  const hasPatterns = location.hash === "#patterns" || summary.key || patterns.some((pattern) => pattern.agent);
  if (run && step >= 0) go(run, step, how);
  else if (run || !(runs.length > 1 && hasPatterns)) openRun(run ?? runs[0], how);
  else go(null, 0, { ...how, redraw: true });
}

export function startAddress() {
  on("moved", writeAddress);
  addEventListener("popstate", followAddress);
  followAddress();
}
