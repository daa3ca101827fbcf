// The person's mark on the open run, with its kind and its reason.

import { faultKind, faultName, faults } from "./data.js";
import { $, fill, make, printable } from "./dom.js";
import { on } from "./events.js";
import { firstMatch, withMatches } from "./highlight.js";
import { stepLink } from "./links.js";
import { clear, reword } from "./marking.js";
import { hasSharedMark, hasStaleMark, markOf } from "./marks.js";
import { view } from "./view.js";

function drawForm() {
  const { run } = view;
  if (!run) return;
  const own = markOf(run);
  const { reason = "", fault = null } = own ?? {};
  const hint = "Mark the earliest step whose correction would have made the run succeed.";
  fill($("mark-step"), own ? stepLink(run, own.step, { score: "" }) : make("span.quiet", {}, hint));
  $("unmark").hidden = !own;
  $("stale").hidden = !hasStaleMark(run);
  $("shared").hidden = !hasSharedMark(run);
  $("kind").value = fault ? faultKind(fault) : "";
  // Setting the same text again would move the cursor.
  if ($("reason").value !== reason) $("reason").value = reason;
  // A box can't highlight.
  const matched = firstMatch(run, reason) >= 0;
  fill($("reason-match"), matched && withMatches(run, printable(reason))).hidden = !matched;
}

export function startForm() {
  const option = ([kind, title]) => make("option", { value: kind, title }, faultName(kind));
  $("kind").append(...Object.entries(faults).map(option));
  $("kind").onchange = () => {
    reword({ fault: $("kind").value || null });
    $("kind").focus();
  };
  // What is typed during one stay in the box is undone together.
  let typing = Symbol();
  on("moved", () => (typing = Symbol()));
  $("reason").onblur = () => (typing = Symbol());
  $("reason").oninput = () => reword({ reason: $("reason").value }, typing);
  $("unmark").onclick = clear;
  $("keep").onclick = () => reword({});
  on("opened", drawForm);
  on("stored", drawForm);
}
