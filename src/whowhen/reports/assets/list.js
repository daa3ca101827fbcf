// The list of runs.

import { agentOf, runs, scoreText } from "./data.js";
import { $, counted, cut, fill, isolated, make, tag } from "./dom.js";
import { on } from "./events.js";
import { firstMatch, withMatches } from "./highlight.js";
import { listing, relist } from "./listing.js";
import { decisiveStep, labelOf, markOf } from "./marks.js";
import { openPatterns, openRun } from "./moves.js";
import { search } from "./search.js";
import { go, view } from "./view.js";

const BATCH = 100; // rows are made as they come near, which keeps thousands of runs quick
const rows = new Map(); // each run's button, and the label that it was drawn with

// Ids may share their start or their end, so the middle is what gets cut.
function shortId(id) {
  const letters = [...id];
  const middle = letters.length > 24 ? -8 : letters.length;
  const part = (kind, from, to) => make(`bdi.${kind}`, {}, letters.slice(from, to).join(""));
  return make("span.run-id", {}, part("head", 0, middle), part("tail", middle, undefined));
}

function snippet(run) {
  const { field, text, steps } = search.hits.get(run);
  const start = Math.max(firstMatch(run, text) - 12, 0);
  const place = field ? `In the ${field}` : `Step ${steps[0]}`;
  return [make("b", {}, `${place}: `), start > 0 && "…", withMatches(run, cut(text.slice(start), 120))];
}

function verdict(run) {
  const [label, step] = [labelOf(run), decisiveStep(run)];
  if (step === null) return make("span.run-summary", {}, run.answer ? "No answer" : counted(run.steps.length, "step"));
  const tick = markOf(run) && make("span.tick", { role: "img", ariaLabel: "marked" }, "✓ ");
  const kind = tick ? ".marked" : label ? ".labelled" : "";
  return make(`span.run-summary${kind}`, {}, tick, `Step ${step} · `, isolated(agentOf(run, step)));
}

function drawRow(run, button) {
  const label = labelOf(run);
  fill(
    button,
    shortId(run.title),
    make(
      "span.run-task",
      {},
      run.value && [isolated(run.value), " · "],
      search.hits.has(run) ? snippet(run) : cut(run.task, 120),
    ),
    verdict(run),
    make(
      "span.run-score",
      {},
      run.succeeded && !label && tag("plain", "succeeded"),
      label?.by && tag("labelled", "model", "Model-labelled"),
      !label && decisiveStep(run) !== null && scoreText(run, decisiveStep(run)),
    ),
  );
  rows.set(run, { button, label });
  return button;
}

function drawRows(count) {
  for (const run of listing.shown.slice(rows.size, count)) {
    const button = make("button.run", { title: run.title, tabIndex: -1, onclick: () => openRun(run) });
    $("runs").append(make("li", {}, drawRow(run, button)));
  }
}

function drawCurrent() {
  const place = listing.shown.indexOf(view.run);
  drawRows(place + BATCH);
  for (const old of $("runs").querySelectorAll("[tabindex='0']")) {
    Object.assign(old, { ariaCurrent: null, tabIndex: -1 });
  }
  const button = rows.get(listing.shown[Math.max(place, 0)])?.button;
  if (button) Object.assign(button, { ariaCurrent: place < 0 ? null : "true", tabIndex: 0 });
  if (place >= 0) button.scrollIntoView({ block: "nearest" });
  $("to-patterns").ariaCurrent = view.run ? null : "true";
}

function drawList() {
  const { shown, group } = listing;
  rows.clear();
  fill($("runs"), !shown.length && make("li.none", {}, "No run matches.")).scrollTop = 0;
  fill($("listed"), shown.length < runs.length ? `${shown.length} of ${runs.length}` : counted(runs.length, "run"));
  fill($("group-title"), group?.title).title = group?.title ?? "";
  $("group").hidden = !group;
  drawCurrent();
}

export const focusRow = (run) => rows.get(run)?.button.focus();

export function startList() {
  on("listed", drawList);
  on("opened", drawCurrent);
  on("stored", () => rows.forEach(({ button, label }, run) => label === labelOf(run) || drawRow(run, button)));
  $("runs").onscroll = ({ target }) => {
    if (target.scrollHeight - target.scrollTop < 3 * target.clientHeight) drawRows(rows.size + BATCH);
  };
  $("order").onchange = () => {
    relist({ order: $("order").value });
    if (listing.shown.length) openRun(listing.shown[0], { focus: false });
  };
  $("to-patterns").onclick = openPatterns;
  $("ungroup").onclick = () => {
    relist({ group: null });
    go(view.run, view.step, { scroll: false });
  };
  drawList();
}
