// The model's answer for the open run: its suspects, their scores, and its doubts. Evidence is shown with each step.

import { faultKind, faultName } from "./data.js";
import { $, counted, fill, isolated, keycap, make } from "./dom.js";
import { on } from "./events.js";
import { withMatches } from "./highlight.js";
import { stepLink, warning } from "./links.js";
import { acceptSuspect } from "./marking.js";
import { labelOf } from "./marks.js";
import { goToSuspect, view } from "./view.js";

const SOUND = "Nothing went wrong, as far as the model can tell.";

function reasons(run) {
  const { answer } = run;
  const unexplained = answer.step !== null && !answer.evidence[answer.step] && !answer.reason;
  return [
    (answer.reason || answer.fault) && make("h4", {}, "Reason, written by a model"),
    answer.fault && make("p.kind", {}, faultName(faultKind(answer.fault))),
    answer.reason && make("p.prose", {}, withMatches(run, answer.reason)),
    answer.fix && make("p.prose", {}, make("b", {}, "Fix: "), withMatches(run, answer.fix)),
    unexplained && make("p.aside", {}, "This model gives no evidence. --explain adds a reason."),
  ];
}

function warnings({ answer }) {
  return [
    answer.note && warning(answer.note),
    answer.blamesOther && warning("The model blames ", isolated(answer.agent), ", who did not take that step."),
    answer.shortened && warning("The model was shown a shortened log."),
  ];
}

function suspectParts(run) {
  const { step, suspects, meaning, unfamiliar } = run.answer;
  const link = (own, place) => make("li", {}, stepLink(run, own, { onclick: () => goToSuspect(place) }));
  return [
    suspects.length > 1 && [
      make("h4", {}, `${counted(suspects.length, "suspect")}, likeliest first`),
      make("ol", { id: "suspects" }, suspects.map(link)),
    ],
    step !== null && make("p.aside", { id: "meaning" }, meaning),
    unfamiliar && make(
      "p.aside.caution",
      { id: "unfamiliar" },
      "The model has not seen this agent system. Mark about 20 runs, and train a specialist.",
    ),
  ];
}

function drawAnswer(run) {
  const answer = run?.answer;
  $("answer").hidden = !answer;
  if (!answer) return fill($("answer"));
  const button = make("button", { id: "accept", onclick: acceptSuspect }, "Accept ", keycap("a"));
  fill(
    $("answer"),
    make("h3", {}, answer.uncertain && answer.step !== null ? "Best guess" : "Suspect"),
    answer.step === null
      ? make("p.prose", {}, answer.failed === false ? SOUND : `No answer${answer.cause && `: ${answer.cause}`}.`)
      : make("div.bar.verdict", {}, stepLink(run, answer.step, { onclick: () => goToSuspect(0) }), button),
    warnings(run),
    reasons(run),
    suspectParts(run),
  );
  drawAcceptKey();
}

// The key goes to a model's label first.
function drawAcceptKey() {
  const key = $("accept")?.querySelector("kbd");
  if (key) key.hidden = Boolean(labelOf(view.run)?.by);
}

// Not scrollIntoView, which would also move the panes around the list.
function drawSuspectPlace() {
  const list = $("suspects");
  const item = list?.children[view.suspect];
  list?.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (!item) return;
  item.ariaCurrent = "true";
  if (view.suspect || list.scrollTop) list.scrollTop = item.offsetTop - (list.clientHeight - item.offsetHeight) / 2;
}

export function startAnswer() {
  on("opened", drawAnswer);
  on("moved", drawSuspectPlace);
  on("stored", drawAcceptKey);
}
