// Each run's label: the one in the browser's storage, or else the one that the page was built with.

import { hasStep, runsByDigest } from "./data.js";
import { stored } from "./store.js";

export const REMOVED = { removed: true };

// By steps and task, so that a mark outlives this file and the run's id. Null is stored for no mark.
export const labelKey = (run) => `whowhen.label.${run.digest}.${run.taskDigest}`;
export const exportedKey = (run) => `whowhen.exported.${run.digest}.${run.taskDigest}`;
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

/** A mark, an imported label, REMOVED, or null. */
export function recordOf(run) {
  const own = hasOldMarkOnly(run) ? oldMark(run) : stored(labelKey(run));
  return own?.removed ? REMOVED : isLabel(run, own) ? own : null;
}

export function labelOf(run) {
  const own = recordOf(run);
  return own === REMOVED ? null : (own ?? run.label);
}

/** A person's label, whether it was made here or came with the page. */
export function markOf(run) {
  const label = labelOf(run);
  return label && !label.by ? label : null;
}

/** The label that the person did not make here, which may since have been corrected or removed. */
export const givenLabel = (run) => (recordOf(run)?.by ? recordOf(run) : run.label);

export const decisiveStep = (run) => labelOf(run)?.step ?? run.unlabelled.step;
export const mayBeExported = (run) => Boolean(stored(exportedKey(run))) || isLabel(run, oldMark(run));

export function hasStaleMark(run) {
  const digest = stored(stepsKey(run));
  return !markOf(run) && Boolean(digest) && digest !== run.digest;
}

/** Whether an old mark may have been meant for a run with the same steps and another task. */
export function hasSharedMark(run) {
  const twins = runsByDigest.get(run.digest);
  return hasOldMarkOnly(run) && Boolean(recordOf(run)) && twins.some((twin) => twin.taskDigest !== run.taskDigest);
}
