// Going on from a labels file. It is taken whole or not at all, as one change that can be undone.

import { hasStep, nameKey, runs, runsByDigest } from "./data.js";
import { counted, cut } from "./dom.js";
import { isRemoved, isUnmarked, KEPT_KEY, keptRows } from "./export.js";
import { changedAt, changedKey, exportedKey, labelKey, labelOf, markOf, modelKey, recordOf, REMOVED } from "./marks.js";
import { Refusal, rowsIn } from "./rows.js";
import { commit } from "./store.js";

// What a row may say beside a label. The page only hands it on to the next export.
const OTHER_KEYS = [
  ...["task", "blamed", "wrong_steps", "step_labels", "weight", "agent_system", "succeeded", "success"],
  ...["is_success", "is_correct", "correct", "passed", "resolved", "outcome", "reward"],
];
const runsById = Map.groupBy(runs, (run) => run.id);

function runFor({ id, digest, taskDigest, place }) {
  const named = runsById.get(id) ?? runsById.get(id.replace(/\.json$/i, "")) ?? [];
  const same = (runsByDigest.get(digest) ?? []).filter((run) => !taskDigest || run.taskDigest === taskDigest);
  const unchanged = named.filter((run) => !digest || run.digest === digest);
  const fitting = [unchanged.filter((run) => same.includes(run)), unchanged, same].find((own) => own.length) ?? [];
  if (new Set(fitting.map(labelKey)).size > 1) {
    throw new Refusal(`${place} fits both ${fitting[0].title} and ${fitting[1].title}. Write one as its id.`);
  }
  return fitting[0];
}

function checkSteps(run, { label, place, digest }) {
  const outside = [label, ...label.candidates].find(({ step }) => !hasStep(run, step));
  if (outside) {
    throw new Refusal(`${place} names step ${outside.step}, but ${run.title} has steps 0 to ${run.steps.length - 1}.`);
  }
  // A speaker whose name was masked is null. A row with a digest is surely about these steps.
  const speaker = run.agents[run.steps[label.step].lane];
  if (!digest && label.agent && speaker && nameKey(label.agent) !== nameKey(speaker)) {
    throw new Refusal(`${place} blames ${label.agent}, but step ${label.step} is by ${speaker}. Steps count from 0.`);
  }
}

const stepSaid = (row) => (row.removed ? null : row.label.step);
const isPersons = (row) => row.removed || row.unmarked || !row.label.by;

// A person outranks a model, and later work outranks earlier work.
function better(row, other) {
  if (!other) return row;
  const lead = Number(isPersons(row)) - Number(isPersons(other)) || row.time - other.time;
  if (!lead && stepSaid(row) !== stepSaid(other)) {
    throw new Refusal(`${row.place} disagrees with ${other.place}. Remove one of them.`);
  }
  return lead > 0 || (!lead && !other.label?.reason) ? row : other;
}

function remainder(run, { fields, value, label, removed }) {
  if (!label && !removed && (fields.agent || fields.by)) return value;
  const isNew = (key) => key in fields && JSON.stringify(fields[key]) !== JSON.stringify(run.given[key]);
  const others = OTHER_KEYS.filter(isNew).map((key) => [key, fields[key]]);
  return others.length ? { id: run.id, log: run.digest, ...Object.fromEntries(others) } : null;
}

function sorted(rows) {
  const found = { chosen: new Map(), kept: [], stale: 0, absent: 0 };
  for (const row of rows) {
    const run = runFor(row);
    if (!run) found[runsById.has(row.id) ? "stale" : "absent"] += 1;
    else if (row.label && !row.removed) checkSteps(run, row);
    if (run && (row.label || row.removed)) found.chosen.set(run, better(row, found.chosen.get(run)));
    const rest = run ? remainder(run, row) : row.value;
    if (rest) found.kept.push(rest);
  }
  return found;
}

function whyUnused(rows, { stale, absent }) {
  if (!rows.length) return "it is empty.";
  if (stale + absent < rows.length) return "no row gives a step for a run on this page.";
  if (stale) return "its labels are stale, because the runs with these ids now have other steps.";
  return `no row names a run on this page. Its first id is ${cut(rows[0].id || rows[0].digest, 60)}.`;
}

// Of two kept rows that speak of the same thing, the later stays.
function withKept(rows) {
  const subject = (row) => JSON.stringify([row.id, row.log, row.task_digest, row.by, row.id ?? row.log ?? row]);
  const time = (row) => Date.parse(row.exported) || 0;
  const [before, added] = [Map.groupBy(keptRows(), subject), Map.groupBy(rows, subject)];
  const latest = (own = []) => Math.max(...own.map(time));
  for (const [key, own] of added) if (latest(own) >= latest(before.get(key))) before.set(key, own);
  return [...before.values()].flat();
}

const isDecided = (run) => Boolean(markOf(run)) || isRemoved(run) || isUnmarked(run);
const isOlder = ([run, row]) => isPersons(row) && isDecided(run) && row.time < changedAt(run);
const isOutranked = ([run, row]) => !isPersons(row) && (Boolean(markOf(run)) || isRemoved(run));

function differs([run, row]) {
  const content = (label) => JSON.stringify(label && [label.step, label.reason.trim(), label.fault || "", !label.by]);
  return content(labelOf(run)) !== content(row.removed ? null : row.label);
}

function entriesFor([run, row]) {
  const entries = [];
  if (row.label?.by) entries.push([modelKey(run), row.label]);
  if (isPersons(row)) {
    const record = row.removed ? REMOVED : row.unmarked ? null : row.label;
    entries.push([labelKey(run), record], [changedKey(run), row.time], [exportedKey(run), true]);
  } else if (recordOf(run)?.by) entries.push([labelKey(run), null]);
  return entries;
}

/** Says what it did, or throws a Refusal and changes nothing. */
export function importLabels(bytes) {
  const rows = rowsIn(bytes);
  const found = sorted(rows);
  if (!found.chosen.size) throw new Refusal(whyUnused(rows, found));
  const pairs = [...found.chosen];
  const current = pairs.filter((pair) => !isOlder(pair));
  const taken = current.filter((pair) => !isOutranked(pair));
  const outranked = current.length - taken.length;
  const later = pairs.filter(isOlder).filter(differs).length;
  const replaced = taken.filter(([run]) => labelOf(run) || isRemoved(run)).filter(differs).length;
  commit([...current.flatMap(entriesFor), [KEPT_KEY, withKept(found.kept)]], { name: "Imported a file" });
  return [
    `Imported ${counted(pairs.length - outranked - later, "label")}.`,
    replaced && `That changed ${replaced} of the page's labels.`,
    later && `Kept the page's later work on ${counted(later, "run")}.`,
    outranked && `Passed over ${counted(outranked, "model label")}, where a person has decided.`,
    found.stale && `Stale, because the steps have changed: ${counted(found.stale, "row")}.`,
    found.absent && `About runs that are not on this page: ${counted(found.absent, "row")}.`,
    (found.stale || found.absent) && "The next export will hold those too.",
  ].filter(Boolean).join(" ");
}
