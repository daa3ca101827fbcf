// A search for literal text, in any case: the phrase, or failing that all of its words anywhere in a run.
// Words in quotes stay together.

import { agentOf, evidenceFor, runs, suspectOf } from "./data.js";
import { printable } from "./dom.js";
import { givenLabel, markOf } from "./marks.js";

// Each matching run has a `rank`, the `pattern` to highlight, its `steps`, and the best `field` and `text`.
export const search = { active: false, hits: new Map() };

export const hitsIn = (run) => search.hits.get(run)?.steps ?? [];
export const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

function searchedFields(run) {
  return [
    ["task", run.task],
    ["id", run.title],
    ["error", run.error],
    ["reason", printable(markOf(run)?.reason ?? "")],
    ["reason", printable(givenLabel(run)?.reason ?? "")],
    ["reason", run.answer?.reason],
    ...(evidenceFor(run, suspectOf(run)) ?? []).map(({ text }) => ["evidence", text]),
  ].filter(([, text]) => text);
}

const stepTexts = (run) => run.steps.map((step, number) => [step.text, agentOf(run, number), step.note, step.source]);
const holds = (texts, term) => texts.some((text) => text.search(term) >= 0);

function hit(run, terms, pattern) {
  const [fields, steps] = [searchedFields(run), stepTexts(run)];
  const texts = [...fields.map(([, text]) => text), ...steps.flat()];
  if (!terms.every((term) => holds(texts, term))) return null;
  const count = (own) => terms.filter((term) => holds(own, term)).length;
  const [inFields, inSteps] = [fields.map(([, text]) => count([text])), steps.map(count)];
  const most = inSteps.reduce((a, b) => Math.max(a, b), 1);
  const found = inSteps.flatMap((own, number) => (own === most ? [number] : []));
  const best = Math.max(...inFields);
  const [field, text] = best >= most ? fields[inFields.indexOf(best)] : [null, run.steps[found[0]].text];
  return { pattern, steps: found, field, text };
}

// Keyboards and editors write these in several ways.
const LOOKALIKES = ["'‘’ʼ′", '"“”„″', "-‐‑–—−"];

function letterSource(letter) {
  const alike = LOOKALIKES.find((letters) => letters.includes(letter));
  if (alike) return `[${alike}]`;
  const decomposed = letter.normalize("NFD");
  return decomposed === letter ? literal(letter) : `(?:${letter}|${decomposed})`;
}

function phraseSource(text) {
  const words = text.normalize().trim().split(/\s+/);
  return words.map((word) => [...word].map(letterSource).join("")).join("\\s+");
}

// Quotes count only around whole words, so that "id":"7" is searched for as it is.
function termsOf(query) {
  const found = query.matchAll(/["“„]([^"“”]+)["”“](?!\S)|\S+/g);
  return [...found].map(([word, quoted]) => quoted ?? word).filter((term) => term.trim()).map(phraseSource);
}

export function setQuery(query) {
  const terms = termsOf(query);
  const phrase = new RegExp(terms.join("\\s+"), "gi");
  const each = terms.map((term) => new RegExp(term, "i"));
  const any = new RegExp(terms.toSorted((a, b) => b.length - a.length).join("|"), "gi");
  search.active = terms.length > 0;
  search.hits.clear();
  for (const run of search.active ? runs : []) {
    const whole = hit(run, [phrase], phrase);
    const found = whole ?? (terms.length > 1 && hit(run, each, any));
    if (!found) continue;
    const inTask = each.every((word) => word.test(run.task));
    const tiers = [whole?.field === "task", inTask, whole?.field, whole, found];
    search.hits.set(run, { ...found, rank: tiers.findIndex(Boolean) });
  }
}
