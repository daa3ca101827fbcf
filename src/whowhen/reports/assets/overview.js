// The patterns, and the tallies of agents and of kinds of fault. Each leads to its runs.

import { causes, inValue, isUncertain } from "./causes.js";
import { agentOf, faultName, faults, guesses, scoreText, summary } from "./data.js";
import { $, counted, cut, fill, isolated, make, percent, printable, styled, tag } from "./dom.js";
import { on } from "./events.js";
import { withValues } from "./highlight.js";
import { decisiveStep, labelOf } from "./marks.js";
import { openGroup } from "./moves.js";
import { view } from "./view.js";

const FIRST = { patterns: 20, tally: 12, examples: 3, values: 8 };

// The rest are made only on request.
function firstOf(items, count, draw) {
  const onclick = () => more.replaceWith(...items.slice(count).map(draw));
  const more = make("button.link.more", { onclick }, `Show ${items.length - count} more`);
  return [items.slice(0, count).map(draw), items.length > count && more];
}

const isRising = ({ change }) => change?.direction === "rise" && change.current;

function verdictNote({ verdict, change, outdated }) {
  const arrow = { rise: "▲ ", fall: "▼ " }[change?.direction];
  return make(
    change?.current ? `p.change.${change.direction}` : "p.change",
    {},
    outdated && [tag("caution", "Out of date"), " Before your marks: "],
    arrow && make("b", {}, arrow),
    isolated(verdict),
  );
}

// Each row lists its runs.
function comparison(group) {
  const { by, change } = group;
  const top = by.reduce((most, { size }) => Math.max(most, size), 0) || 1;
  const row = ({ value, text, size }) =>
    make(
      change?.values.includes(value) ? `button.rate.${change.direction}` : "button.rate",
      { title: size ? "List these runs" : "", disabled: !size, onclick: () => openGroup(inValue(group, value)) },
      make("bdi", { title: value }, value),
      " ",
      styled(make("i.share"), { share: size / top }),
      make("span", {}, text),
    );
  return make("div.rates", {}, firstOf(by.toReversed(), FIRST.values, row));
}

function decider(run) {
  const label = labelOf(run);
  if (label) return label.by ? tag("labelled", "model-labelled") : tag("marked", "marked");
  const score = decisiveStep(run) !== null && scoreText(run, decisiveStep(run));
  return score && make("span.quiet", {}, `score ${score}${isUncertain(run) ? ", uncertain" : ""}`);
}

function explanation(run) {
  const [label, { answer }] = [labelOf(run), run];
  if (label?.reason || !answer) return printable(label?.reason ?? "");
  if (answer.step !== decisiveStep(run)) return label ? "" : run.unlabelled.reason;
  return answer.reason ? `The model says: ${answer.reason}` : answer.telling || answer.cause;
}

function example(group, run, place) {
  const step = decisiveStep(run);
  const why = !place && explanation(run);
  return make(
    "button.example",
    { onclick: () => openGroup(group, run) },
    make(
      "span.bar",
      {},
      make(
        "span.example-id",
        {},
        isolated(run.title),
        run.value && [" in ", isolated(run.value)],
        step !== null && [` · step ${step} · `, isolated(agentOf(run, step))],
      ),
      decider(run),
    ),
    !place && step !== null && make("bdi.quote", {}, withValues(run, cut(run.steps[step].text, 240))),
    why && make("bdi.quiet", {}, cut(why, 240)),
  );
}

function patternCard(group) {
  const uncertain = group.runs.filter(isUncertain).length;
  const size = make("div.size", {}, make("b", {}, percent(group.share)), " ", counted(group.runs.length, "run"));
  const head = make(
    "div.pattern-head",
    {},
    make(
      "h3",
      {},
      make("button.open", { title: "List its runs", onclick: () => openGroup(group) }, isolated(group.title)),
    ),
    group.agent && !group.byReasons && tag("caution", "Guess", guesses),
    group.agent && tag("plain", faultName(group.fault), faults[group.fault]),
    group.agent && uncertain && tag("caution", `${uncertain} uncertain`, "A model's guess with a low score"),
  );
  const examples = group.runs.slice(0, FIRST.examples).map((run, place) => example(group, run, place));
  const all = make("button.link", { onclick: () => openGroup(group) }, `Read all ${group.runs.length} runs`);
  const body = [
    head,
    group.fix && make("p.fix", {}, make("b", {}, "Fix: "), isolated(group.fix)),
    group.inSuccesses && make("p.quiet", {}, group.inSuccesses),
    group.verdict && verdictNote(group),
    group.by?.length && comparison(group),
    examples,
  ];
  return make("li.pattern", {}, size, make("div", {}, body, group.runs.length > examples.length && all));
}

function drawTally(id, groups) {
  const row = (group) =>
    make(
      "button.tally",
      { title: group.hint ?? group.title, onclick: () => openGroup(group) },
      isolated(group.title),
      " ",
      make("b", {}, String(group.runs.length)),
      " ",
      make("span.quiet", {}, percent(group.share)),
      styled(make("i.share"), { share: group.runs.length / groups[0].runs.length }),
    );
  fill($(id), firstOf(groups, FIRST.tally, row)).parentElement.hidden = !groups.length;
}

// The test is Python's alone, so after marks that move runs it is only marked as out of date.
function drawComparison(all, moved) {
  const order = summary.ordered && summary.by.length > 1 ? ", the newest first" : "";
  const advice = `Your marks moved ${counted(moved, "run")}, so this comparison is out of date. ` +
    "Export your labels, and run the command again with --labels.";
  fill(
    $("comparison"),
    summary.key && [
      make("p.heading", {}, isolated(summary.heading), order),
      comparison({ ...summary, ...all }),
      verdictNote({ ...summary, outdated: moved > 0 }),
      moved && make("p.caveat", {}, advice),
    ],
    summary.caveats.map((caveat) => make("p.caveat", {}, isolated(caveat))),
  );
}

function drawOverview() {
  const { all, moved, patterns: groups, agents, kinds } = causes();
  const noun = summary.failed === null ? "run" : "failed run";
  fill($("overview-title"), `${counted(groups.length, "pattern")} in ${counted(all.runs.length, noun)}`);
  fill($("overview-note"), all.runs.length === summary.failed && `${summary.headline}.`);
  drawComparison(all, moved);
  const risesFirst = groups.toSorted((a, b) => Number(isRising(b)) - Number(isRising(a)));
  fill($("pattern-list"), firstOf(risesFirst, FIRST.patterns, patternCard));
  drawTally("blamed", agents);
  drawTally("kinds", kinds);
}

export function startOverview() {
  let outdated = true;
  const refresh = () => {
    if (view.run || !outdated) return;
    outdated = false;
    drawOverview();
  };
  on("opened", refresh);
  for (const name of ["stored", "listed"]) {
    on(name, () => {
      outdated = true;
      refresh();
    });
  }
}
