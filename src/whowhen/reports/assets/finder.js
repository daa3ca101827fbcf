// The search box.

import { $, counted, fill } from "./dom.js";
import { on } from "./events.js";
import { listing, relist } from "./listing.js";
import { openRun } from "./moves.js";
import { search, setQuery } from "./search.js";
import { go, view } from "./view.js";

const SEARCH_DELAY = 120; // milliseconds
let pendingSearch = null;

function runSearch() {
  const begun = !search.active;
  clearTimeout(pendingSearch);
  pendingSearch = null;
  setQuery($("search").value);
  relist(search.active ? { group: null } : {}); // a search is of all runs
  const how = { focus: false, redraw: true, jump: begun };
  if (search.active && listing.shown.length) openRun(listing.shown[0], how);
  else go(view.run, view.step, how);
}

export const finishSearch = () => pendingSearch && runSearch();

export function clearSearch() {
  if (!$("search").value && !search.active) return;
  $("search").value = "";
  runSearch();
}

export function focusSearch() {
  $("search").focus();
  $("search").select();
}

export function startFinder() {
  $("search").oninput = () => {
    clearTimeout(pendingSearch);
    pendingSearch = setTimeout(runSearch, SEARCH_DELAY);
  };
  on("listed", () => {
    const count = listing.shown.length;
    fill($("found"), search.active && (count ? `In ${counted(count, "run")}` : "No match"));
  });
}
