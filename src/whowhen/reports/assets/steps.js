// The steps of the open run. Only the text on show is in the document, which keeps huge logs quick.

import { agentOf, evidenceFor, hasStep, heats, scoreText, suspectOf } from "./data.js";
import { $, counted, fill, keycap, laneDot, make, styled, tag } from "./dom.js";
import { on } from "./events.js";
import { firstMatch, valuesNamedIn, withMatches, withValues } from "./highlight.js";
import { mark } from "./marking.js";
import { decisiveStep, labelOf } from "./marks.js";
import { hitsIn, search } from "./search.js";
import { goToStep, reveal, view } from "./view.js";

const FOLDED = { characters: 320, lines: 4 };
const OPEN_CHARACTERS = 20_000;
const MANY_STEPS = 60;
const MOST_HIDDEN_VALUES = 4;
let cards = [];

const head = (text, { characters, lines }) => text.slice(0, characters).split("\n", lines).join("\n");
const isLong = (text) => head(text, { characters: 600, lines: 8 }).length < text.length;

// The part to show: the start, or else the place where the search first matches.
function excerpt(text, size) {
  if (size === "whole" || !isLong(text)) return [0, text.length];
  const length = (from) => (size === "open" ? OPEN_CHARACTERS : head(text.slice(from), FOLDED).trimEnd().length);
  const match = firstMatch(view.run, text);
  const inSight = match < 0 || match + 40 <= length(0);
  const start = inSight ? 0 : Math.max(match - 80, text.lastIndexOf("\n", match) + 1);
  return [start, Math.min(start + length(start), text.length)];
}

function foldingControls(number, size, hidden) {
  const tabIndex = number === view.step ? 0 : -1;
  const button = (name, next) => make("button.link", { tabIndex, onclick: () => reopen(number, next) }, name);
  const more = counted(hidden.length, "more character");
  const values = valuesNamedIn(view.run, hidden).slice(0, MOST_HIDDEN_VALUES);
  return [
    size === "folded" ? button(`Open (${more})`, "open") : button("Fold", "folded"),
    size === "open" && hidden && button(`Show all (${more})`, "whole"),
    values.length && make("span.within", {}, "with ", values.map((value) => [make("mark.value", {}, value), " "])),
  ];
}

function resize(number, size) {
  const { text } = view.run.steps[number];
  const card = cards[number];
  const [start, end] = excerpt(text, size);
  const [body, folding] = [card.querySelector(".text"), card.querySelector(".folding")];
  card.dataset.size = size;
  fill(body, start > 0 && "… ", withValues(view.run, text.slice(start, end), number), end < text.length && " …");
  fill(folding, isLong(text) && foldingControls(number, size, text.slice(0, start) + text.slice(end)));
}

function reopen(number, size) {
  resize(number, size);
  goToStep(number, { scroll: size === "folded" || search.active });
}

export const toggleStep = () => reopen(view.step, cards[view.step].dataset.size === "folded" ? "open" : "folded");

export function toggleAll() {
  const closed = cards.some((card, number) => card.dataset.size === "folded" && isLong(view.run.steps[number].text));
  cards.forEach((_, number) => resize(number, closed ? "open" : "folded"));
  goToStep(view.step);
}

// Another step that the sentence mentions becomes a link.
function sentence(run, number, { text, values }) {
  const parts = text.split(/(\b[Ss]tep \d+)/).map((part, place) => {
    const step = Number(part.slice(5));
    if (place % 2 === 0) return values.length ? withValues(run, part, number) : part;
    const linked = step !== number && hasStep(run, step);
    return linked ? make("button.link", { tabIndex: -1, onclick: () => reveal(step) }, part) : part;
  });
  return make("li", {}, make("bdi", {}, firstMatch(run, text) < 0 ? parts : withMatches(run, text)));
}

// Above the step's text, so that it is in sight however long that is.
function evidenceList(run, number) {
  const evidence = evidenceFor(run, number);
  if (!evidence) return null;
  const items = evidence.map((entry) => sentence(run, number, entry));
  const none = make("li.quiet", {}, "No single fact stands out against this step.");
  return make("ol.evidence", { ariaLabel: "Evidence" }, items.length ? items : none);
}

function suspectTag(run, number) {
  const place = run.answer?.suspects.indexOf(number) ?? -1;
  if (place === 0) return tag("suspect", run.answer.uncertain ? "Best guess" : "Suspect");
  return place > 0 && tag("plain", `Suspect ${place + 1}`);
}

function stepCard(run, number, heat) {
  const step = run.steps[number];
  const score = scoreText(run, number);
  const heading = make(
    "div.step-head",
    {},
    make("span.number", {}, String(number)),
    laneDot(step.lane),
    make("bdi.agent", {}, withMatches(run, agentOf(run, number))),
    step.note && make("bdi.note", {}, withValues(run, step.note)),
    step.kind && tag("plain", step.kind),
    step.source && make("bdi.source", { title: "Its place in the log file" }, "source ", withMatches(run, step.source)),
    suspectTag(run, number),
    make("span.gap"),
    make("button.mark-step", { tabIndex: -1, onclick: () => mark(number) }, "Mark ", keycap("m")),
    score && make("span.score", { title: run.answer.meaning }, score),
  );
  const onclick = (event) => event.target.closest("button") || goToStep(number, { scroll: false });
  const parts = [heading, evidenceList(run, number), make("div.text"), make("div.folding")];
  const card = make("li.step", { tabIndex: -1, onclick }, parts);
  card.classList.toggle("suspect", number === suspectOf(run));
  return styled(card, { heat });
}

function drawLabelTag() {
  const label = view.run && labelOf(view.run);
  $("steps").querySelector(".is-marked")?.classList.remove("is-marked");
  $("steps").querySelector(".tag.marked, .tag.labelled")?.remove();
  if (!label) return;
  cards[label.step].classList.toggle("is-marked", !label.by);
  cards[label.step].querySelector(".gap").before(
    label.by ? tag("labelled", "Model-labelled") : tag("marked", "Marked"),
  );
}

function drawSteps(run) {
  cards = run ? heats(run).map((heat, number) => stepCard(run, number, heat)) : [];
  const opened = run && !hitsIn(run).length ? decisiveStep(run) : null;
  cards.forEach((_, number) => resize(number, number === opened ? "open" : "folded"));
  fill($("steps"), cards).classList.toggle("many", cards.length > MANY_STEPS);
  $("steps").scrollTop = 0;
  drawLabelTag();
}

// Tab stops at the current step alone, not at each of a thousand.
function setCurrent(card, current) {
  card.ariaCurrent = current ? "step" : null;
  for (const node of [card, ...card.querySelectorAll("button")]) node.tabIndex = current ? 0 : -1;
}

function scrollToCard(card, pane) {
  const [box, room] = [card.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (box.top >= room.top && box.bottom <= room.bottom) return;
  const tall = box.height > 0.7 * room.height;
  const match = tall && card.querySelector("mark.match");
  (match || card).scrollIntoView({ block: tall && !match ? "start" : "center" });
}

function drawCurrentStep({ focus, scroll, unfold, arrive }) {
  const card = cards[view.step];
  if (!card) return;
  if (unfold && card.dataset.size === "folded") resize(view.step, "open");
  for (const old of $("steps").querySelectorAll(":scope > [aria-current]")) setCurrent(old, false);
  setCurrent(card, true);
  if (focus) card.focus({ preventScroll: true });
  // In a narrow window the details scroll with the steps, and a jump on arrival would skip them.
  const alone = getComputedStyle($("steps")).overflowY === "auto";
  const wanted = alone || !arrive || search.hits.get(view.run)?.field === null;
  if (scroll && wanted) scrollToCard(card, $(alone ? "steps" : "reading"));
}

export function startSteps() {
  on("opened", drawSteps);
  on("stored", drawLabelTag);
  on("moved", drawCurrentStep);
}
