// The steps of the open run. Only the text on show is in the document, which keeps huge logs quick.

const FOLDED = { characters: 320, lines: 4 };
const OPEN_CHARACTERS = 20_000;
const MANY_STEPS = 200;
let cards = [];

const head = (text, { characters, lines }) => text.slice(0, characters).split("\n", lines).join("\n");
const isLong = (text) => head(text, { characters: 600, lines: 8 }).length < text.length;

// The part to show: the start, or else the place where the search first matches.
function excerpt(text, size) {
  if (size === "whole" || !isLong(text)) return [0, text.length];
  const length = (from) =>
    size === "open" ? OPEN_CHARACTERS : head(text.slice(from), FOLDED).trimEnd().length;
  const match = firstMatch(text);
  const inSight = match < 0 || match + 40 <= length(0);
  const start = inSight ? 0 : Math.max(match - 80, text.lastIndexOf("\n", match) + 1);
  return [start, Math.min(start + length(start), text.length)];
}

function resize(number, size) {
  const { text } = view.run.steps[number];
  const card = cards[number];
  const [start, end] = excerpt(text, size);
  const hidden = text.length - (end - start);
  const button = (name, next) =>
    make("button.link", { tabIndex: number === view.step ? 0 : -1, onclick: () => reopen(number, next) }, name);
  const more = counted(hidden, "more character");
  card.dataset.size = size;
  fill(card.querySelector(".text"), start > 0 && "… ", highlighted(text.slice(start, end)), end < text.length && " …");
  fill(
    card.querySelector(".folding"),
    isLong(text) && (size === "folded" ? button(`Open (${more})`, "open") : button("Fold", "folded")),
    size === "open" && hidden > 0 && button(`Show all (${more})`, "whole"),
  );
}

function reopen(number, size) {
  resize(number, size);
  selectStep(number, { scroll: size === "folded" });
}

const toggleStep = (number) => reopen(number, cards[number].dataset.size === "folded" ? "open" : "folded");

function toggleAll() {
  const closed = cards.some((card, number) => card.dataset.size === "folded" && isLong(view.run.steps[number].text));
  cards.forEach((_, number) => resize(number, closed ? "open" : "folded"));
  selectStep(view.step);
}

function stepCard(run, number, heat) {
  const step = run.steps[number];
  const score = scoreText(run, number);
  const heading = make(
    "div.step-head",
    {},
    make("span.number", {}, String(number)),
    laneDot(step.lane),
    make("bdi.agent", {}, highlighted(agentOf(run, number))),
    step.note && make("bdi.note", {}, highlighted(step.note)),
    step.source && make("bdi.source", { title: "Its place in the log file" }, "source ", highlighted(step.source)),
    number === suspectOf(run) && tag("suspect", "Suspect"),
    number === run.label?.step && tag("labelled", "Label"),
    tag("marked", "Your mark"),
    make("span.gap"),
    make("button.mark-step", { tabIndex: -1, onclick: () => mark(number) }, "Mark ", keycap("m")),
    score && make("span.score", { title: "The model's score" }, score),
  );
  const onclick = (event) => event.target.closest("button") || selectStep(number, { scroll: false });
  const card = make("li.step", { tabIndex: -1, onclick }, heading, make("div.text"), make("div.folding"));
  card.classList.toggle("suspect", number === suspectOf(run));
  return styled(card, { heat });
}

function drawSteps(run) {
  cards = heats(run).map((heat, number) => stepCard(run, number, heat));
  const opened = suspectOf(run) ?? run.label?.step;
  cards.forEach((_, number) => resize(number, number === opened && !search.pattern ? "open" : "folded"));
  fill($("steps"), cards).classList.toggle("many", cards.length > MANY_STEPS);
  $("steps").scrollTop = 0;
}

// In a narrow window the whole page scrolls instead.
const stepsScroll = () => getComputedStyle($("steps")).overflowY === "auto";

// Tab stops at the current step alone, not at each of a thousand.
function setCurrent(number, current) {
  cells[number].classList.toggle("current", current);
  cards[number].ariaCurrent = current ? "step" : null;
  for (const node of [cards[number], ...cards[number].querySelectorAll("button")]) node.tabIndex = current ? 0 : -1;
}

function selectStep(number, { scroll = true, focus = true } = {}) {
  setCurrent(view.step, false);
  view.step = clamp(number, 0, cards.length - 1);
  setCurrent(view.step, true);
  readOut(view.step);
  const card = cards[view.step];
  if (focus) card.focus({ preventScroll: true });
  if (!scroll) return;
  const box = card.getBoundingClientRect();
  const pane = $("steps").getBoundingClientRect();
  if (box.top < Math.max(pane.top, 0) || box.bottom > Math.min(pane.bottom, innerHeight)) {
    card.scrollIntoView({ block: box.height > 0.7 * Math.min(pane.height, innerHeight) ? "start" : "center" });
  }
}
