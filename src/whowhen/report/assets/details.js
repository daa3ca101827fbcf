// What is said about the open run: its task, the model's answer, its label and the person's mark.

const OTHER_SUSPECTS = 4;

const warning = (...text) => make("p.warning", {}, ...text);

function stepLink(run, step, agent = agentOf(run, step)) {
  const score = scoreText(run, step);
  return make(
    "button.step-link",
    { onclick: () => reveal(step) },
    make("b", {}, `Step ${step}`),
    " ",
    make("bdi", {}, agent),
    " ",
    score && make("span.quiet", {}, score),
  );
}

function drawHeading(run) {
  const fault = run.injection;
  fill(
    $("heading"),
    make("h2", {}, make("bdi", {}, highlighted(run.title))),
    make("span.quiet", {}, `${counted(run.steps.length, "step")}, ${counted(run.lanes.length, "agent")}`),
    run.synthetic && tag("plain", "Synthetic", "Made up, so it says nothing about real failures"),
    fault && tag("plain", "Injected"),
    run.succeeded && tag("plain", "Succeeded"),
  );
}

function answerParts(run) {
  const { answer } = run;
  const others = answer.others.slice(0, OTHER_SUSPECTS);
  const accept = make("button.primary", { id: "accept", onclick: acceptSuspect }, "Accept ", keycap("a"));
  return [
    make("h3", {}, "Suspect ", make("span", {}, answer.strategy)),
    answer.step === null
      ? make("p.prose", {}, `No answer${answer.cause && `: ${answer.cause}`}.`)
      : make("div.bar.verdict", {}, stepLink(run, answer.step), accept),
    answer.unfamiliar &&
      warning(
        "This log is unlike those that the model was trained on, so the suspects' guarantee is off. ",
        "Mark about 20 runs, export the labels, and run whowhen train specialist.",
      ),
    run.succeeded && warning("The log says that this run succeeded, so there may be nothing to find."),
    answer.blamesOther && warning("The model blames ", make("bdi", {}, answer.agent), ", who did not take that step."),
    answer.shortened && warning("The model was shown a shortened log."),
    answer.reason && [make("h4", {}, "Reason, written by a model"), make("p.prose", {}, answer.reason)],
    others.length && [make("h4", {}, "Next likeliest"), ...others.map((step) => stepLink(run, step))],
  ].flat();
}

function labelParts(run) {
  const { label, injection: fault } = run;
  const origin = fault && [
    "Injected fault ",
    make("bdi", {}, `(${fault.kind})`),
    " in ",
    make("bdi", {}, fault.origin),
    fault.verified ? ", verified by a replay." : ", not verified by a replay.",
  ];
  return [
    make("h3", {}, label ? "Existing label" : "Origin"),
    label && stepLink(run, label.step, label.agent),
    label?.reason && make("p.prose", {}, label.reason),
    fault && make("p.quiet", {}, origin),
  ];
}

function drawDetails(run) {
  drawHeading(run);
  fill($("task"), run.task ? highlighted(run.task) : make("span.quiet", {}, "The log names no task."));
  fill($("answer"), run.answer && answerParts(run)).hidden = !run.answer;
  fill($("label"), labelParts(run)).hidden = !run.label && !run.injection;
  $("details").scrollTop = $("task").scrollTop = 0;
}

function drawMark(run) {
  const own = markOf(run);
  for (const node of $("run").querySelectorAll(".is-marked")) node.classList.remove("is-marked");
  $("unmarked").hidden = Boolean(own);
  $("mark-form").hidden = !own;
  if (!own) return;
  cells[own.step].classList.add("is-marked");
  cards[own.step].classList.add("is-marked");
  fill($("mark-step"), stepLink(run, own.step));
  $("reason").value = own.reason;
}
