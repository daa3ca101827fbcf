// What the page was built with. Nothing here ever changes.

import { $ } from "./dom.js";

const data = JSON.parse($("data").textContent);
export const { runs, patterns, summary, descriptions, faults, guesses, instructions, digest: pageDigest } = data;

export const agentOf = (run, step) => run.lanes[run.steps[step].lane];
export const suspectOf = (run) => run.answer?.step ?? null;
/** Undefined for a step that is no suspect, and where the model gives no evidence. */
export const evidenceFor = (run, step) => run.answer?.evidence[step];
export const scoreText = (run, step) => run.answer?.scores?.[step].toFixed(2) ?? "";
export const hasStep = (run, step) => Number.isInteger(step) && step >= 0 && step < run.steps.length;
export const nameKey = (name) => name.trim().toLowerCase().normalize();
export const runsByDigest = Map.groupBy(runs, (run) => run.digest);

const bare = (name) => name.toLowerCase().replace(/[\s_-]/g, "");

// A label's kind is free text.
export const faultKind = (text) => Object.keys(faults).find((kind) => bare(kind) === bare(text)) ?? "other";
export const faultName = (kind) => kind[0].toUpperCase() + kind.slice(1).replaceAll("_", " ");

// Shades are relative to the run's top score, or a long run would be all pale.
export function heats(run) {
  const scores = run.answer?.scores;
  if (!scores) return run.steps.map((_, step) => Number(step === suspectOf(run)));
  const top = scores.reduce((a, b) => Math.max(a, b), 0) || 1;
  return scores.map((score) => score / top);
}
