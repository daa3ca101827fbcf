// What a person can do to the open run's label.

import { suspectOf } from "./data.js";
import { $ } from "./dom.js";
import { givenLabel, labelKey, labelOf, markOf, modelKey, recordOf, REMOVED, stamp, stepsKey } from "./marks.js";
import { commit, store } from "./store.js";
import { goToStep, view } from "./view.js";

// Each run's marks that were moved or cleared, by step. Marking that step again brings back its words.
const formerMarks = new Map();

/** `about` describes the change: its `name`, and what `commit` and the form read. */
function put(record, about) {
  const { run } = view;
  const digest = record && record !== REMOVED ? run.digest : undefined;
  const entries = [[labelKey(run), record], [stepsKey(run), digest]];
  // Earlier pages stored an imported model's label in the mark's place.
  if (recordOf(run)?.by) entries.push([modelKey(run), recordOf(run)]);
  if (markOf(run)) formerMarks.set(run, { ...formerMarks.get(run), [markOf(run).step]: markOf(run) });
  commit(entries, { run, ...about }, [stamp(run)]);
}

// A reason, a kind and a fix are about one step, so they never follow the mark to another.
function newMark(step, offered = null) {
  const given = givenLabel(view.run);
  const same = given?.step === step ? given : null;
  const sources = [formerMarks.get(view.run)?.[step], same, offered];
  const first = (field) => sources.find((source) => source?.[field]?.trim())?.[field];
  return { step, agent: same?.agent, reason: first("reason") ?? "", fault: first("fault"), fix: first("fix") };
}

export function focusReason() {
  $("reason").focus();
  $("reason").selectionStart = $("reason").value.length;
}

// The box takes the focus, so whatever is typed next is the reason and can't run as shortcuts.
export function mark(step, offered = null) {
  const former = markOf(view.run);
  if (former?.step !== step) {
    const name = former ? `Moved the mark from step ${former.step} to ${step}` : `Marked step ${step}`;
    put(newMark(step, offered), { name, moves: true, former });
  }
  goToStep(step, { scroll: step !== view.step });
  focusReason();
}

export function acceptSuspect() {
  const { answer } = view.run;
  if (suspectOf(view.run) !== null) mark(answer.step, answer.explained ? answer : null);
}

// As everywhere, a model's label outranks a model's answer.
export function accept() {
  const label = labelOf(view.run);
  if (label?.by) mark(label.step);
  else acceptSuspect();
}

// A mark gives way to the label that it covered. Only a label that covers nothing is removed.
export function clear() {
  const { run } = view;
  const [label, given] = [labelOf(run), givenLabel(run)];
  if (!label) return;
  const covers = given && given !== label && (given.by || given.step !== label.step);
  const name = `Cleared the ${label.by ? "label" : "mark"} on step ${label.step}`;
  put(given && !covers ? REMOVED : null, { name, moves: true, clears: true });
  goToStep(view.step, { scroll: false });
}

export const restore = () => put(null, { name: "Restored the label", moves: true });

/** Changes the reason or the kind. With no mark yet, they are about the step on show, so that is marked. */
export function reword(words, typing = null) {
  const own = markOf(view.run);
  const name = `Changed the ${"reason" in words ? "reason" : "kind"}`;
  if ("reason" in words) words = { ...words, fix: undefined }; // it was for the earlier reason
  if (own) put({ ...own, ...words }, { name, typing });
  else put({ ...newMark(view.step), ...words }, { name: `Marked step ${view.step}`, moves: true, typing });
}

// Undoing a change is later work too, and must outrank a file that was exported in between.
export const redate = (run) => store([stamp(run)]);
