// A labels file as people save it, read into rows as `--labels` reads it.

import { cut } from "./dom.js";

export class Refusal extends Error {}

const ALIASES = new Map([
  ["question_id", "id"],
  ["run_id", "id"],
  ["question", "task"],
  ...["step", "agent", "reason"].map((key) => /** @type {[string, string]} */ ([`mistake_${key}`, key])),
]);

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const textOf = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? "")).trim();

// PowerShell and Notepad may save UTF-16, and Excel a code page.
function decoded(bytes) {
  const encoding = { 0xfffe: "utf-16le", 0xfeff: "utf-16be" }[(bytes[0] << 8) | bytes[1]] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Refusal("it is not UTF-8 text. Save it as UTF-8.");
  }
}

function parsedLine(line, place) {
  try {
    return JSON.parse(line);
  } catch {
    throw new Refusal(`${place} is not valid JSON: ${cut(line, 60)}`);
  }
}

function valuesIn(text) {
  try {
    const whole = JSON.parse(text);
    return Array.isArray(whole) ? whole.map((value, index) => [value, `item ${index}`]) : [[whole, "line 1"]];
  } catch {
    // Files that were joined keep their byte order marks, which trim() takes for spaces.
    const lines = text.split(/\r\n?|\n/).map((line, index) => [line.trim(), `line ${index + 1}`]);
    return lines.filter(([line]) => line).map(([line, place]) => [parsedLine(line, place), place]);
  }
}

function fieldsOf(value, place) {
  if (!isObject(value)) throw new Refusal(`${place} is not an object with an id and a step.`);
  const stated = Object.entries(value).filter(([, item]) => item !== null);
  const entries = stated.map(([key, item]) => [key.trim().toLowerCase(), item]);
  const aliased = entries.filter(([key]) => ALIASES.has(key)).map(([key, item]) => [ALIASES.get(key), item]);
  const fields = Object.fromEntries([...aliased, ...entries]);
  return isObject(fields.label) ? { ...fieldsOf(fields.label, place), ...fields } : fields;
}

function stepIn(value, place) {
  const text = textOf(value);
  if (text && !/^[+-]?\d+(\.0*)?$/.test(text)) {
    throw new Refusal(`${place} has "${cut(text, 40)}" as its step. Write a whole number, counted from 0.`);
  }
  return text ? Number(text) : null;
}

function candidatesIn(value, place) {
  const ranking = [value ?? []].flat().map((item) => {
    const { step, probability } = fieldsOf(item, `a candidate on ${place}`);
    const candidate = { step: stepIn(step, place), probability: Number(textOf(probability) || NaN) };
    if (candidate.step !== null && candidate.probability >= 0 && candidate.probability <= 1) return candidate;
    throw new Refusal(`${place} has a candidate without a step, or without a probability from 0 to 1.`);
  });
  return ranking.sort((a, b) => b.probability - a.probability);
}

function rowIn([value, place]) {
  const fields = fieldsOf(value, place);
  const text = (key) => textOf(fields[key]);
  const isTrue = (key) => /^(true|yes|1)$/i.test(text(key));
  if ("strategy" in fields) throw new Refusal("it holds a model's predictions (rows with a strategy), not labels.");
  if (!text("id") && !text("log")) throw new Refusal(`${place} has no id.`);
  const candidates = candidatesIn(fields.candidates, place);
  const step = stepIn(fields.step, place) ?? candidates[0]?.step ?? null;
  const model = text("by").match(/^model\s*(?::\s*(.*))?$/is);
  const by = model && `model:${model[1] || "unnamed"}`;
  const words = { reason: text("reason"), fault: text("fault"), analysis: text("analysis"), fix: text("fix") };
  const visible = typeof fields.visible === "boolean" ? fields.visible : null;
  const label = {
    step,
    agent: text("agent") || null,
    ...words,
    visible,
    by,
    diagnosed_by: text("diagnosed_by"),
    candidates,
  };
  return {
    place,
    value,
    fields,
    id: text("id"),
    digest: text("log").toLowerCase(),
    taskDigest: text("task") ? "" : text("task_digest").toLowerCase(),
    time: Date.parse(text("exported")) || 0,
    removed: isTrue("removed"),
    unmarked: isTrue("unmarked"),
    label: step === null ? null : label,
  };
}

export const rowsIn = (bytes) => valuesIn(decoded(bytes)).map(rowIn);
