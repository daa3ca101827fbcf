// What the log itself says about the open run: its task and rules, how it ended, and the label that it came with.

import { agentOf, faultKind, faultName, instructions, summary } from "./data.js";
import { $, counted, fill, isolated, keycap, make, printable, tag } from "./dom.js";
import { on } from "./events.js";
import { firstMatch, withMatches, withValues } from "./highlight.js";
import { stepLink } from "./links.js";
import { clear, mark, restore } from "./marking.js";
import { givenLabel, labelOf, markOf } from "./marks.js";
import { view } from "./view.js";

function outcome({ succeeded }) {
  if (succeeded === null) return tag("plain", "Outcome unknown", "The log doesn't say whether it failed");
  return succeeded ? tag("marked", "Succeeded") : tag("failed", "Failed");
}

function drawHeading(run) {
  fill(
    $("heading"),
    make("h2", { title: run.title }, isolated(withMatches(run, run.title))),
    make("span.quiet", {}, `${counted(run.steps.length, "step")}, ${counted(run.lanes.length, "agent")}`),
    outcome(run),
    summary.key && tag("plain", run.value ? `${summary.key} ${run.value}` : `No ${summary.key}`),
    run.synthetic && tag("plain", "Synthetic", "Made up, so it says nothing about real failures"),
    run.injection && tag("plain", "Injected"),
    run.answer?.doubts && make("p.caution", { id: "doubts" }, run.answer.doubts),
  );
}

// A long text ends in an ellipsis, unless the search matches in it.
function drawClamped(id, run, text) {
  const [node, button] = [fill($(id), withValues(run, text)), $(`${id}-more`)];
  const setOpen = (open) => {
    node.classList.toggle("clamped", !open);
    fill(button, open ? "Show less" : "Show all").onclick = () => setOpen(!open);
  };
  setOpen(firstMatch(run, text) >= 0);
}

function watchClamped(id) {
  const node = $(id);
  const LINES = 4;
  const check = () => {
    $(`${id}-more`).hidden = node.scrollHeight < (LINES + 0.5) * Number.parseFloat(getComputedStyle(node).lineHeight);
  };
  new ResizeObserver(check).observe(node);
  on("opened", () => requestAnimationFrame(check));
}

function labelControls(run, label) {
  const [current, own] = [labelOf(run), markOf(run)];
  if (current === label && label.by) {
    const accept = make("button", { id: "accept-label", onclick: () => mark(label.step) }, "Accept ", keycap("a"));
    return [accept, make("button", { id: "remove-label", onclick: clear }, "Remove")];
  }
  if (!current) return [tag("plain", "Removed"), make("button", { id: "restore", onclick: restore }, "Restore")];
  if (own.step !== label.step) return tag("marked", "Corrected");
  return label.by && tag("marked", "Accepted");
}

function labelParts(run, label) {
  const ranking = label.by ? label.candidates : [];
  const score = (step) => ranking?.find((own) => own.step === step)?.probability.toFixed(2) ?? "";
  const others = (ranking ?? []).filter(({ step }) => step !== label.step);
  const agent = label.agent ? printable(label.agent) : agentOf(run, label.step);
  return [
    label.by
      ? make("h3", {}, "Model-labelled ", make("span", {}, isolated(printable(label.by.replace("model:", "")))))
      : make("h3", {}, "Existing label"),
    make(
      "div.bar.verdict",
      {},
      stepLink(run, label.step, { agent, score: score(label.step) }),
      labelControls(run, label),
    ),
    label.fault && make("p.kind", { title: printable(label.fault) }, faultName(faultKind(label.fault))),
    label.reason && make("p.prose", {}, withMatches(run, printable(label.reason))),
    label.fix && make("p.prose", {}, make("b", {}, "Fix: "), withMatches(run, printable(label.fix))),
    others.length &&
    [make("h4", {}, "It also ranked"), others.map(({ step }) => stepLink(run, step, { score: score(step) }))],
  ];
}

function drawLabel() {
  const label = view.run && givenLabel(view.run);
  fill($("label"), label && labelParts(view.run, label)).hidden = !label;
}

function originParts({ kind, origin, verified }) {
  const replay = verified ? ", verified by a replay." : ", not verified by a replay.";
  return ["Injected fault ", isolated(`(${kind})`), " in ", isolated(origin), replay];
}

function drawDetails(run) {
  if (!run) return;
  drawHeading(run);
  drawClamped("task", run, run.task);
  drawClamped("error", run, run.error);
  $("error-section").hidden = !run.error;
  drawClamped("instructions", run, instructions[run.instructions]);
  $("instructions-section").hidden = !instructions[run.instructions];
  fill($("origin"), run.injection && originParts(run.injection)).hidden = !run.injection;
  drawLabel();
  $("details").scrollTop = 0;
}

function showStart() {
  $("reading").scrollTop = 0;
  $("details").querySelector("mark.match")?.scrollIntoView({ block: "center" });
}

export function startDetails() {
  on("opened", drawDetails);
  on("stored", drawLabel);
  on("moved", ({ arrive }) => arrive && showStart());
  ["task", "error", "instructions"].forEach(watchClamped);
}
