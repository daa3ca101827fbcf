// What last happened to a mark. A key may have been pressed by mistake, so this stays on show in every view.

import { $, cut, fill, isolated, make } from "./dom.js";
import { on } from "./events.js";
import { undoLast } from "./frame.js";
import { focusReason, reword } from "./marking.js";
import { markOf } from "./marks.js";
import { changesMade } from "./store.js";
import { view } from "./view.js";

const MOST_NAMED = 2;

// From the last mark or clearing onwards. Stray typing can clear several marks, but ends in the box once it marks.
function latestChanges() {
  const changes = changesMade();
  let first = changes.findLastIndex((change) => change.moves || !change.run);
  const run = changes[first]?.run;
  // An import, or words about another run, show that the reader has gone on.
  if (!run || changes.slice(first).some((change) => change.run !== run)) return [];
  while (changes[first - 1]?.clears) first -= 1;
  return changes.slice(first);
}

function reuseWords({ reason, fault }) {
  reword({ reason, fault });
  focusReason();
}

function drawChange() {
  const changes = latestChanges();
  $("change").hidden = !changes.length;
  if (!changes.length) return;
  const moves = changes.filter((change) => change.moves);
  const { run, former } = moves.at(-1);
  const named = (
    change,
  ) => [change.run !== view.run && [isolated(cut(change.run.title, 24)), ": "], `${change.name}. `];
  const button = (id, text, onclick) => make("button.link", { id, onclick }, text);
  const canReuse = run === view.run && former?.reason && !markOf(run)?.reason;
  fill(
    $("change"),
    moves.length > MOST_NAMED ? `Made ${moves.length} changes to marks. ` : moves.map(named),
    button("undo-change", "Undo", () => changes.forEach(undoLast)),
    canReuse && button("reuse", "Reuse its reason", () => reuseWords(former)),
  );
  $("change").classList.toggle("warning", moves.some((change) => change.former || change.clears));
}

export function startChange() {
  on("opened", drawChange);
  on("stored", drawChange);
}
