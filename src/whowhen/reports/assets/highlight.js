// Text with two things picked out: what the search matches, and the values that the evidence names.

import { evidenceFor, suspectOf } from "./data.js";
import { make } from "./dom.js";
import { literal, search } from "./search.js";

const MOST_HIGHLIGHTS = 500; // in one text; one letter can match a million times
const LETTER = "\\p{L}\\p{N}";
const valuePatterns = new Map();

// $1,200 is also 1200, but 8 is no part of 18 or 8.5.
function valueSource(value) {
  const number = value.match(/^[$€£#]?(\d[\d.,]*)%?$/)?.[1];
  // A single digit is in every long id, so it must stand alone.
  if (number?.length === 1) return `[$€£#]?(?<![${LETTER}]|\\d[.,])${number}(?![${LETTER}]|[.,]\\d)%?`;
  if (!number) return `(?<![${LETTER}])${value.split(" ").map(literal).join(`[^${LETTER}]+`)}(?![${LETTER}])`;
  const digits = literal(number.replaceAll(",", "")).replace(/(?<=\d)(?=\d)/g, ",?");
  return `[$€£#]?(?<!\\d|\\d\\.|\\d,(?=\\d{3}))${digits}(?:\\.0+)?(?!\\d|\\.\\d|,\\d{3})%?`;
}

function valuePattern(run, step = suspectOf(run)) {
  const values = (evidenceFor(run, step) ?? []).flatMap((own) => own.values).sort((a, b) => b.length - a.length);
  if (!values.length) return null;
  const key = JSON.stringify(values);
  if (!valuePatterns.has(key)) valuePatterns.set(key, new RegExp(values.map(valueSource).join("|"), "giu"));
  return valuePatterns.get(key);
}

function picked(text, pattern, selector) {
  const parts = [];
  let end = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    parts.push(text.slice(end, match.index), make(selector, {}, match[0]));
    end = match.index + match[0].length;
    if (parts.length >= 2 * MOST_HIGHLIGHTS) break;
  }
  return [...parts, text.slice(end)];
}

export const firstMatch = (run, text) => (search.hits.has(run) ? text.search(search.hits.get(run).pattern) : -1);
export const withMatches = (run, text) => picked(text, search.hits.get(run)?.pattern, "mark.match");

// The first suspect's values are picked out everywhere, and another suspect's in its own step.
export function withValues(run, text, step = null) {
  const picker = (pattern, selector) => (part) => (typeof part === "string" ? picked(part, pattern, selector) : part);
  const parts = withMatches(run, text).flatMap(picker(valuePattern(run), "mark.value"));
  return step === suspectOf(run) ? parts : parts.flatMap(picker(valuePattern(run, step), "mark.own"));
}

export const valuesNamedIn = (run, text) => [...new Set((valuePattern(run) && text.match(valuePattern(run))) ?? [])];
