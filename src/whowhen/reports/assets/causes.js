// The patterns and the tallies as they stand now: a run whose label was changed here moves to its new cause.
// Only Python groups reasons, so here a run that moves is grouped by its agent, tool and kind of fault.

import { agentOf, descriptions, faultKind, faultName, faults, nameKey, patterns, runs } from "./data.js";
import { printable } from "./dom.js";
import { labelOf, markOf } from "./marks.js";

const builtIn = new Map(patterns.flatMap((pattern) => pattern.runs.map((place) => [runs[place], pattern])));
const unsure = new Set(patterns.flatMap((pattern) => pattern.uncertain.map((place) => runs[place])));
const causeKey = ({ agent, tool, fault }) => JSON.stringify([nameKey(agent), nameKey(tool), fault]);
const builtByCause = new Map(patterns.filter((own) => !own.byReasons).map((own) => [causeKey(own), own]));

const isAsBuilt = (run) => labelOf(run) === run.label;
const hasFailed = (run) => builtIn.has(run) || Boolean(markOf(run));

export function isUncertain(run) {
  const label = labelOf(run);
  if (isAsBuilt(run)) return unsure.has(run);
  if (!label) return run.unlabelled.uncertain;
  return Boolean(label.by) && label.candidates?.find(({ step }) => step === label.step)?.probability < 0.5;
}

function causeOf(run) {
  const label = labelOf(run);
  if (!label) return run.unlabelled;
  const { tool, fault } = run.steps[label.step];
  const agent = label.agent ? printable(label.agent) : agentOf(run, label.step);
  return { agent, tool, fault: label.fault ? faultKind(label.fault) : fault, guessed: !label.fault };
}

function shapeOf({ agent, tool }) {
  if (!agent) return "nobody";
  if (!tool) return "noTool";
  if (nameKey(agent) === nameKey(tool)) return "ownTool";
  return nameKey(agent) === "tool" ? "unnamed" : "withTool";
}

function described(cause, members) {
  const [given, guess] = descriptions[shapeOf(cause)][cause.fault];
  const isGuess = 2 * members.filter((run) => causeOf(run).guessed).length > members.length;
  return (isGuess ? guess : given).replace(/\{(agent|tool)\}/g, (_, name) => cause[name]);
}

function patternOf(run) {
  const built = builtIn.get(run);
  const keepsStep = (labelOf(run) ?? {}).step === (run.label ?? run.unlabelled).step;
  if (built && (isAsBuilt(run) || (built.byReasons && keepsStep))) return built;
  const cause = causeOf(run);
  return builtByCause.get(causeKey(cause)) ?? cause;
}

// The examples that the terminal shows come first, then the other runs of the values that rose.
function clearestFirst(members, { examples = [], change }) {
  const chosen = examples.map((place) => runs[place]);
  const rose = (run) => change?.direction === "rise" && change.values.includes(run.value);
  const rank = (run) => (chosen.includes(run) ? chosen.indexOf(run) : chosen.length + (rose(run) ? 0 : 1));
  return members.toSorted((a, b) => rank(a) - rank(b));
}

function aboutPattern(own, members) {
  const hasSameRuns = own.runs?.length === members.length && members.every((run) => builtIn.get(run) === own);
  const keepsTitle = own.byReasons || (hasSameRuns && members.every(isAsBuilt));
  const title = keepsTitle ? own.description : described(own, members);
  return { ...own, title, by: hasSameRuns ? own.by : [], outdated: !hasSameRuns };
}

function grouped(failed, idOf, about) {
  const groups = [...Map.groupBy(failed, ([, pattern]) => idOf(pattern))].map(([id, pairs]) => {
    const members = pairs.map(([run]) => run);
    const own = about(pairs[0][1], members);
    return {
      ...own,
      id,
      share: pairs.length / failed.length,
      runs: clearestFirst(members, own),
    };
  });
  const excess = (group) => group.runs.length - (group.byChance ?? 0);
  const largestFirst = (a, b) => excess(b) - excess(a) || (a.title < b.title ? -1 : 1);
  return groups.filter((group) => group.title).sort(largestFirst);
}

/** Three ways to group the failed runs. Each group has an `id`, a `title`, its `runs` and their `share`. */
export function causes() {
  const failed = runs.filter(hasFailed).map((run) => [run, patternOf(run)]);
  const ownCauses = failed.map(([run, pattern]) => [run, pattern.byReasons ? causeOf(run) : pattern]);
  const numbers = new Map(patterns.map((pattern, place) => [pattern, place + 1]));
  return {
    all: { id: "all", title: "All patterns", runs: failed.map(([run]) => run) },
    moved: failed.filter(([run, pattern]) => builtIn.get(run) !== pattern).length,
    patterns: grouped(failed, (own) => `pattern:${numbers.get(own) ?? causeKey(own)}`, aboutPattern),
    agents: grouped(ownCauses, (own) => `agent:${nameKey(own.agent)}`, (own) => ({ title: own.agent })),
    kinds: grouped(ownCauses, (own) => `fault:${own.agent && own.fault}`, (own) => ({
      title: own.agent && faultName(own.fault),
      hint: faults[own.fault],
    })),
  };
}

/** A group's runs that have one value of the compared key. */
export const inValue = (group, value) => ({
  id: `${group.id}@${value}`,
  title: `${value}: ${group.title}`,
  runs: group.runs.filter((run) => run.value === value),
});

export function groupWithId(id) {
  const { all, patterns: own, agents, kinds } = causes();
  const groups = [all, ...own, ...agents, ...kinds];
  const whole = groups.find((group) => id?.startsWith(`${group.id}@`));
  return groups.find((group) => group.id === id) ?? (whole ? inValue(whole, id.slice(whole.id.length + 1)) : null);
}
