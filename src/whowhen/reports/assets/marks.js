// Each run's label: the one in the browser's storage, or else the one that the page was built with.

import { hasStep, runsByDigest } from "./data.js";
import { stored } from "./store.js";

export const REMOVED = { removed: true };

// By steps and task, so that a mark outlives this file and the run's id. Null is stored for no mark.
export const labelKey = (run) => `whowhen.label.${run.digest}.${run.taskDigest}`;
export const exportedKey = (run) => `whowhen.exported.${run.digest}.${run.taskDigest}`;
export const changedKey = (run) => `whowhen.changed.${run.digest}.${run.taskDigest}`;
// An imported model's label, which waits under a person's mark.
export const modelKey = (run) => `whowhen.model.${run.digest}.${run.taskDigest}`;
// Which steps a run had when it was marked. Ids such as "run" recur, so the task is part of the key.
export const stepsKey = (run) => `whowhen.steps.${run.taskDigest}.${run.id}`;

// The first release kept a mark under the steps alone. It is read and never written.
const oldMark = (run) => stored(`whowhen.mark.${run.digest}`);
const hasOldMarkOnly = (run) => stored(labelKey(run)) === undefined && oldMark(run) !== undefined;

function isLabel(run, own) {
  if (!hasStep(run, own?.step) || typeof own.reason !== "string") return false;
  const ranking = own.candidates ?? [];
  return [own.agent, own.fault, own.by].every((text) => typeof (text ?? "") === "string") &&
    Array.isArray(ranking) &&
    ranking.every((candidate) => hasStep(run, candidate?.step) && Number.isFinite(candidate.probability));
}

const ownRecord = (run) => (hasOldMarkOnly(run) ? oldMark(run) : stored(labelKey(run)));

// When a person decided on the label that the page was built with. 0 if no file said.
const builtTime = (run) => Date.parse(run.given.exported) || 0;
const OPENED = Date.now();

// Marks on the runs that are now parts of this conversation. A step is undefined where it has no sure place.
function earlierMarks(run) {
  if (ownRecord(run) !== undefined) return [];
  return run.earlier.flatMap((part) => {
    const own = ownRecord(part);
    if (!own || own.by || stored(changedKey(part)) < builtTime(run)) return [];
    return [{ ...own, agent: undefined, candidates: [], step: part.places[own.step] ?? undefined }];
  });
}

function carriedMark(run) {
  const marks = earlierMarks(run);
  return new Set(marks.map((own) => own.step)).size === 1 ? marks.findLast((own) => isLabel(run, own)) : undefined;
}

/** What this browser holds: a mark, REMOVED, or null. An earlier page may have left a model's label. */
export function recordOf(run) {
  if (stored(changedKey(run)) < builtTime(run)) return null;
  const own = ownRecord(run) ?? carriedMark(run);
  return own?.removed ? REMOVED : isLabel(run, own) ? own : null;
}

/** When a person last decided on the run's label. Earlier pages kept no time, so their marks count as new. */
export function changedAt(run) {
  const time = stored(changedKey(run));
  if (Number.isFinite(time)) return Math.max(time, builtTime(run));
  return recordOf(run) && !recordOf(run).by ? OPENED : builtTime(run);
}

// A change is later than what it replaces, even if that came from a machine whose clock is ahead.
export const stamp = (run) => [changedKey(run), Math.max(Date.now(), changedAt(run) + 1)];

/** The label that the person did not make here, which may since have been corrected or removed. */
export function givenLabel(run) {
  if (recordOf(run)?.by) return recordOf(run);
  const imported = stored(modelKey(run));
  const outranked = (run.label && !run.label.by) || run.given.removed;
  return isLabel(run, imported) && !outranked ? imported : run.label;
}

export function labelOf(run) {
  const own = recordOf(run);
  return own === REMOVED ? null : (own ?? givenLabel(run));
}

/** A person's label, whether it was made here or came with the page. */
export function markOf(run) {
  const label = labelOf(run);
  return label && !label.by ? label : null;
}

export const decisiveStep = (run) => labelOf(run)?.step ?? run.unlabelled.step;
export const mayBeExported = (run) => Boolean(stored(exportedKey(run)) || builtTime(run)) || isLabel(run, oldMark(run));

export function hasStaleMark(run) {
  if (earlierMarks(run).length) return !carriedMark(run);
  const parts = ownRecord(run) === undefined ? run.earlier : [];
  const digests = [run, ...parts].map((own) => stored(stepsKey(own))).filter(Boolean);
  return !markOf(run) && digests.some((digest) => ![run, ...run.earlier].some((own) => own.digest === digest));
}

/** Whether an old mark may have been meant for a run with the same steps and another task. */
export function hasSharedMark(run) {
  const twins = runsByDigest.get(run.digest);
  return hasOldMarkOnly(run) && Boolean(recordOf(run)) && twins.some((twin) => twin.taskDigest !== run.taskDigest);
}
