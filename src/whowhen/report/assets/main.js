// What the keys and controls do, and the start.

const SEARCH_DELAY = 120; // milliseconds

function openRun(run, { step, focus = true } = {}) {
  view.run = run;
  view.step = 0;
  drawDetails(run);
  drawTimeline(run);
  drawSteps(run);
  drawMark(run);
  drawListState();
  scrollListTo(run);
  const first = step ?? hitsIn(run)[0] ?? markOf(run)?.step ?? suspectOf(run) ?? run.label?.step ?? 0;
  // Where the whole page scrolls, a jump to the step would skip the task.
  const scroll = stepsScroll() || step !== undefined;
  selectStep(first, { focus, scroll });
  if (focus && !scroll) $("heading").scrollIntoView();
  // Browsers refuse this in sandboxed frames, and when it comes too often.
  try {
    history.replaceState(null, "", anchor(run));
  } catch {}
}

const anchor = (run) => `#${encodeURIComponent(run.title)}`;

function moveRun(by, options) {
  const run = list.shown[clamp(list.shown.indexOf(view.run) + by, 0, list.shown.length - 1)];
  if (run && run !== view.run) openRun(run, options);
}

function refilter() {
  drawList();
  openRun(list.rows.has(view.run) ? view.run : (list.shown[0] ?? view.run), { focus: false });
}

function reveal(step) {
  if (cards[step].dataset.size === "folded") resize(step, "open");
  selectStep(step);
}

function nextSuspect() {
  const { answer } = view.run;
  const steps = answer ? [answer.step, ...answer.others].filter((step) => step !== null) : [];
  if (steps.length) reveal(steps[(steps.indexOf(view.step) + 1) % steps.length]);
}

// Past a run's last match comes the next run's first.
function nextMatch(by) {
  const ordered = (steps) => (by > 0 ? steps : [...steps].reverse());
  const near = ordered(hitsIn(view.run)).find((step) => (step - view.step) * by > 0);
  if (near !== undefined) return selectStep(near);
  if (!search.pattern || !list.shown.length) return;
  const run = list.shown.at((list.shown.indexOf(view.run) + by) % list.shown.length);
  openRun(run, { step: ordered(hitsIn(run))[0] });
}

function drawMarks() {
  drawMark(view.run);
  drawListState();
}

function mark(step) {
  setMark(view.run, step);
  drawMarks();
  selectStep(step, { scroll: step !== view.step });
}

function acceptSuspect() {
  if (suspectOf(view.run) !== null) mark(suspectOf(view.run));
}

function unmark() {
  clearMark(view.run);
  drawMarks();
  selectStep(view.step, { scroll: false });
}

let pendingSearch = null;

function runSearch() {
  clearTimeout(pendingSearch);
  pendingSearch = null;
  setQuery($("search").value);
  refilter();
}

function clearSearch() {
  if (!$("search").value && !search.pattern) return;
  const { run, step } = view;
  $("search").value = "";
  runSearch();
  if (view.run === run) selectStep(step);
}

const KEYS = [
  [["j", "ArrowRight"], "Next step", () => selectStep(view.step + 1)],
  [["k", "ArrowLeft"], "Previous step", () => selectStep(view.step - 1)],
  [["g"], "First step", () => selectStep(0)],
  [["G"], "Last step", () => selectStep(Infinity)],
  [["J", "]"], "Next run", () => moveRun(1)],
  [["K", "["], "Previous run", () => moveRun(-1)],
  [["o"], "Open or fold the step", () => toggleStep(view.step)],
  [["O"], "Open or fold all steps", toggleAll],
  [["s"], "Next suspect", nextSuspect],
  [["/"], "Search", () => ($("search").focus(), $("search").select())],
  [["n"], "Next match", () => nextMatch(1)],
  [["N"], "Previous match", () => nextMatch(-1)],
  [["Escape"], "Leave the box, or end the search", clearSearch],
  [["a"], "Accept the suspect as your mark", acceptSuspect],
  [["m"], "Mark the step as decisive", () => mark(view.step)],
  [["r"], "Type the reason for your mark", () => $("reason").focus()],
  [["u"], "Clear your mark", unmark],
  [["x"], "Export labels.jsonl", exportLabels],
  [["?"], "These keys", () => $("keys").showModal()],
];
const KEY_NAMES = { ArrowRight: "→", ArrowLeft: "←", Escape: "Esc" };

function keyInBox(event) {
  const { key, target } = event;
  if (event.isComposing || !(key === "Escape" || (key === "Enter" && !event.shiftKey))) return;
  event.preventDefault();
  if (target === $("search") && key === "Escape") clearSearch();
  else if (pendingSearch) runSearch();
  selectStep(view.step, { scroll: target === $("search") });
}

function onKey(event) {
  // AltGr, which some layouts need for brackets, counts as Control and Alt on Windows.
  const chord = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
  if (chord || $("keys").open) return;
  if (event.target.matches("input, textarea")) return keyInBox(event);
  if (event.target.matches("select") && event.key.startsWith("Arrow")) return;
  if (event.target.matches(".run") && ["ArrowDown", "ArrowUp"].includes(event.key)) {
    event.preventDefault();
    moveRun(event.key === "ArrowDown" ? 1 : -1, { focus: false });
    return list.rows.get(view.run)?.focus();
  }
  const action = KEYS.find(([keys]) => keys.includes(event.key))?.[2];
  if (!action) return;
  event.preventDefault();
  action();
}

function listen() {
  addEventListener("keydown", onKey);
  // Another tab changed a mark.
  addEventListener("storage", ({ key }) => {
    runs.filter((run) => key === null || key === PREFIX + run.digest).forEach(loadMark);
    drawMarks();
  });
  $("search").oninput = () => {
    clearTimeout(pendingSearch);
    pendingSearch = setTimeout(runSearch, SEARCH_DELAY);
  };
  $("order").onchange = () => {
    drawList();
    if (list.shown.length) openRun(list.shown[0], { focus: false });
  };
  $("reason").oninput = () => setMark(view.run, markOf(view.run).step, $("reason").value);
  $("unmark").onclick = unmark;
  $("export").onclick = exportLabels;
  $("show-keys").onclick = () => $("keys").showModal();
  $("hide-keys").onclick = () => $("keys").close();
}

function start() {
  const keycaps = (keys) => keys.map((key) => make("kbd", {}, KEY_NAMES[key] ?? key));
  fill($("key-list"), KEYS.flatMap(([keys, text]) => [make("dt", {}, keycaps(keys)), make("dd", {}, text)]));
  probeStorage();
  runs.forEach(loadMark);
  drawBlame();
  drawList();
  if (!runs.length) return;
  listen();
  openRun(runs.find((run) => anchor(run) === location.hash) ?? runs[0], { focus: false });
}

start();
