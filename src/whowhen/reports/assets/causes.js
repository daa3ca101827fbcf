// The patterns and the tallies as they stand now: a run whose label was changed here moves to its new cause.

import { agentOf, faultKind, faultName, faults, nameKey, patterns, runs } from "./data.js";
import { printable } from "./dom.js";
import { decisiveStep, labelOf, markOf } from "./marks.js";

const builtIn = new Map(patterns.flatMap((pattern) => pattern.runs.map((place) => [runs[place], pattern])));
const unsure = new Set(patterns.flatMap((pattern) => pattern.uncertain.map((place) => runs[place])));
const causeKey = ({ agent, tool, fault }) => JSON.stringify([nameKey(agent), nameKey(tool), fault]);
const builtByCause = new Map(patterns.map((pattern) => [causeKey(pattern), pattern]));

const isAsBuilt = (run) => decisiveStep(run) === (run.label?.step ?? run.answer?.step ?? null);
export const isUncertain = (run) => !markOf(run) && (labelOf(run) === run.label ? unsure.has(run) : !labelOf(run));

function causeOf(run) {
  const [built, label, step] = [builtIn.get(run), labelOf(run), decisiveStep(run)];
  const stated = label ? label.fault : run.answer?.explained && run.answer.fault;
  const fault = stated ? faultKind(stated) : isAsBuilt(run) && built ? built.fault : "other";
  if (built && isAsBuilt(run)) return fault === built.fault ? built : { agent: built.agent, tool: built.tool, fault };
  if (step === null) return { agent: "", tool: "", fault };
  return { agent: label?.agent ? printable(label.agent) : agentOf(run, step), tool: run.steps[step].tool, fault };
}

function described({ agent, tool, fault }) {
  if (!agent) return "No label or answer names a cause.";
  return `${agent}${tool && `, with ${tool}`}: ${fault === "other" ? "no kind of fault is given" : faults[fault]}.`;
}

function patternOf(run) {
  const cause = causeOf(run);
  return patterns.includes(cause) ? cause : (builtByCause.get(causeKey(cause)) ?? cause);
}

// The clearest runs come first: a person's, then the examples that the page was built with.
function clearestFirst(members, examples = []) {
  const chosen = examples.map((place) => runs[place]);
  const rank = (run) => (markOf(run) ? 0 : 10) + (chosen.includes(run) ? chosen.indexOf(run) : chosen.length);
  return members.toSorted((a, b) => rank(a) - rank(b));
}

function grouped(failed, idOf, about) {
  const groups = [...Map.groupBy(failed, ([, pattern]) => idOf(pattern))].map(([id, pairs]) => {
    const own = about(pairs[0][1]);
    return {
      ...own,
      id,
      share: pairs.length / failed.length,
      runs: clearestFirst(pairs.map(([run]) => run), own.examples),
    };
  });
  return groups.filter((group) => group.title).sort((a, b) => b.runs.length - a.runs.length);
}

/** Three ways to group the failed runs. Each group has an `id`, a `title`, its `runs` and their `share`. */
export function causes() {
  const failed = runs.filter((run) => !run.succeeded || labelOf(run)).map((run) => [run, patternOf(run)]);
  const numbers = new Map(patterns.map((pattern, place) => [pattern, place + 1]));
  return {
    failed: failed.length,
    moved: failed.filter(([run, pattern]) => builtIn.get(run) !== pattern).length,
    patterns: grouped(
      failed,
      (own) => `pattern:${numbers.get(own) ?? causeKey(own)}`,
      (own) => ({ ...own, title: own.description ?? described(own) }),
    ),
    agents: grouped(failed, (own) => `agent:${nameKey(own.agent)}`, (own) => ({ title: own.agent })),
    kinds: grouped(failed, (own) => `fault:${own.agent && own.fault}`, (own) => ({
      title: own.agent && faultName(own.fault),
      hint: faults[own.fault],
    })),
  };
}

export function groupWithId(id) {
  const { patterns: own, agents, kinds } = causes();
  return [...own, ...agents, ...kinds].find((group) => group.id === id) ?? null;
}
