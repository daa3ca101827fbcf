// What the keys do.

import { $, fill, make } from "./dom.js";
import { exportLabels } from "./export.js";
import { clearSearch, finishSearch, focusSearch } from "./finder.js";
import { redoLast, undoLast } from "./frame.js";
import { focusRow } from "./list.js";
import { accept, clear, focusReason, mark } from "./marking.js";
import { moveMatch, moveRun, moveSuspect, openPatterns } from "./moves.js";
import { toggleAll, toggleStep } from "./steps.js";
import { go, goToStep, view } from "./view.js";

const inRun = (action) => () => view.run && action();
const showKeys = () => $("keys").showModal();

/** @type {[string[], string, () => unknown][]} */
const KEYS = [
  [["j", "ArrowRight"], "Next step", () => (view.run ? goToStep(view.step + 1) : moveRun(1))],
  [["k", "ArrowLeft"], "Previous step", inRun(() => goToStep(view.step - 1))],
  [["g"], "First step", inRun(() => goToStep(0, { jump: true }))],
  [["G"], "Last step", inRun(() => goToStep(Infinity, { jump: true }))],
  [["J", "]"], "Next run", () => moveRun(1)],
  [["K", "["], "Previous run", () => moveRun(-1)],
  [["p"], "The patterns", openPatterns],
  [["o"], "Open or fold the step", inRun(toggleStep)],
  [["O"], "Open or fold all steps", inRun(toggleAll)],
  [["s"], "Next suspect", inRun(() => moveSuspect(1))],
  [["S"], "Previous suspect", inRun(() => moveSuspect(-1))],
  [["/"], "Search", focusSearch],
  [["n"], "Next match", () => moveMatch(1)],
  [["N"], "Previous match", () => moveMatch(-1)],
  [["Escape"], "Leave the box (as Enter does), or end the search", clearSearch],
  [["a"], "Accept the model's label, or its suspect", inRun(accept)],
  [["m"], "Mark the step as decisive", inRun(() => mark(view.step))],
  [["r"], "Type the reason for your mark", inRun(focusReason)],
  [["u"], "Clear your mark, or remove the label", inRun(clear)],
  [["Ctrl+z"], "Undo", undoLast],
  [["Ctrl+Z", "Ctrl+y"], "Redo", redoLast],
  [["x"], "Export the labels", exportLabels],
  [["?"], "These keys", showKeys],
];
const KEY_NAMES = { ArrowRight: "→", ArrowLeft: "←", Escape: "Esc", "Ctrl+Z": "Ctrl+Shift+z" };

function keyName(event) {
  // AltGr, which some layouts need for brackets, counts as Control and Alt on Windows.
  if (event.getModifierState("AltGraph")) return event.key;
  if (event.altKey) return `Alt+${event.key}`;
  if (!event.ctrlKey && !event.metaKey) return event.key;
  return `Ctrl+${event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase()}`;
}

function keyInBox({ key, target, shiftKey, isComposing }) {
  if (isComposing || !(key === "Escape" || (key === "Enter" && !shiftKey))) return false;
  const searching = target === $("search");
  if (searching && key === "Escape") clearSearch();
  else finishSearch();
  go(view.run, view.step, { scroll: false });
  return true;
}

function keyInList(key) {
  if (key !== "ArrowDown" && key !== "ArrowUp") return false;
  moveRun(key === "ArrowDown" ? 1 : -1, { focus: false });
  focusRow(view.run);
  return true;
}

/** Whether the key was used. */
function handled(event) {
  const { target } = event;
  const key = keyName(event);
  const action = KEYS.find(([keys]) => keys.includes(key))?.[2];
  if ($("keys").open) return false;
  // After the kind comes the reason. The browser types the letter into the box that then has the focus.
  if (target === $("kind") && /^\S$/u.test(key)) {
    focusReason();
    return false;
  }
  const inForm = $("words").contains(target);
  const undoes = action === undoLast || action === redoLast;
  if (target === $("search") || (inForm && !undoes)) return keyInBox(event);
  if (target.matches("select") && key.startsWith("Arrow")) return false;
  if (target.matches(".run") && keyInList(key)) return true;
  action?.();
  return Boolean(action);
}

export function startKeys() {
  const keycaps = (keys) => keys.map((key) => make("kbd", {}, KEY_NAMES[key] ?? key));
  fill($("key-list"), KEYS.map(([keys, text]) => [make("dt", {}, keycaps(keys)), make("dd", {}, text)]));
  $("show-keys").onclick = showKeys;
  $("hide-keys").onclick = () => $("keys").close();
  // Autofill sends events that have no key.
  addEventListener("keydown", (event) => event.key && handled(event) && event.preventDefault());
}
