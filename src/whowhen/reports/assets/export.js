// The labels file. Each has its own name and dates its rows, so exports can lie side by side and the later work wins.

import { pageDigest, runs } from "./data.js";
import { make } from "./dom.js";
import { changedAt, exportedKey, labelOf, markOf, mayBeExported, recordOf, REMOVED } from "./marks.js";
import { store, stored } from "./store.js";

// Imported rows that the page has no use for, such as those about other runs.
export const KEPT_KEY = `whowhen.kept.${pageDigest}`;
export const keptRows = () => [stored(KEPT_KEY) ?? []].flat().filter((row) => row && typeof row === "object");

// A mark that was cleared before any file held it needs no row.
export const isRemoved = (run) =>
  !labelOf(run) && (run.given.removed || recordOf(run) === REMOVED || mayBeExported(run));
// A person took their mark back, and a model's label stands again.
export const isUnmarked = (run) => Boolean(labelOf(run)?.by && changedAt(run) && mayBeExported(run));
const hasRow = (run) => Boolean(labelOf(run)) || isRemoved(run) || Object.keys(run.given).length > 0;

export const canExport = () => runs.some(hasRow) || keptRows().length > 0;

function labelFields(run, { step, agent, reason, fault, analysis, fix, visible, by, diagnosed_by, candidates }) {
  return {
    agent: agent ?? run.agents[run.steps[step].lane],
    step,
    reason: reason.trim() || null,
    fault: fault || undefined,
    analysis: analysis || undefined,
    fix: fix || undefined,
    visible: visible ?? undefined,
    by: by || undefined,
    diagnosed_by: diagnosed_by || undefined,
    candidates: candidates?.length ? candidates : undefined,
  };
}

// A person's row has the time of their decision, so exporting it again can't make it outrank later work.
function rowTime(run, now) {
  if (labelOf(run)?.by && !isUnmarked(run)) return now;
  return changedAt(run) ? new Date(changedAt(run)).toISOString() : undefined;
}

function exportedRow(run, now) {
  const label = labelOf(run);
  const { blamed, removed: _, ...given } = run.given;
  const said = label ? labelFields(run, label) : isRemoved(run) ? REMOVED : { blamed };
  const history = { unmarked: isUnmarked(run) || undefined, exported: rowTime(run, now) };
  return { id: run.id, log: run.digest, task_digest: run.taskDigest, ...said, ...given, ...history };
}

export function exportLabels() {
  if (!canExport()) return;
  const now = new Date().toISOString();
  const rows = [...runs.filter(hasRow).map((run) => exportedRow(run, now)), ...keptRows()];
  const file = new Blob(rows.map((row) => `${JSON.stringify(row)}\n`), { type: "application/jsonl" });
  const href = URL.createObjectURL(file);
  make("a", { href, download: `${now.replace(/[:.]/g, "-")}.labels.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  store(runs.filter((run) => markOf(run) || isRemoved(run)).map((run) => [exportedKey(run), true]));
}
