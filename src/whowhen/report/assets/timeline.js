// A lane for each agent, and a cell for each step. The whole run always fits the width.

let cells = [];

// In a long run a cell is thinner than the pointer, so the lane's nearest step is taken.
function stepUnder(event, steps) {
  const box = event.currentTarget.getBoundingClientRect();
  const at = ((event.clientX - box.left) / box.width) * cells.length - 0.5;
  return steps.reduce((best, step) => (Math.abs(step - at) < Math.abs(best - at) ? step : best));
}

function lane(run, name, index) {
  const steps = run.steps.flatMap((step, number) => (step.lane === index ? [number] : []));
  const track = make(
    "div.track",
    {
      role: "img",
      ariaLabel: `${name}: ${counted(steps.length, "step")}`,
      onclick: (event) => selectStep(stepUnder(event, steps)),
      onpointermove: (event) => readOut(stepUnder(event, steps)),
      onpointerleave: () => readOut(view.step),
    },
    steps.map((step) => cells[step]),
  );
  return [make("div.lane-name", { title: name }, laneDot(index), make("bdi", {}, name)), track];
}

function axis(count) {
  const stride = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((size) => count / size <= 12) ?? 1000;
  const ticks = Array.from({ length: Math.ceil(count / stride) }, (_, index) => index * stride);
  const numbers = ticks.map((step) => styled(make("span", {}, String(step)), { step }));
  return make("div.axis", { ariaHidden: "true" }, numbers);
}

function drawTimeline(run) {
  cells = heats(run).map((heat, step) => styled(make("i.cell"), { step, heat, rank: Math.round(heat * 50) }));
  cells[suspectOf(run)]?.classList.add("suspect");
  cells[run.label?.step]?.classList.add("labelled");
  for (const step of hitsIn(run)) cells[step].classList.add("hit");
  const lanes = run.lanes.flatMap((name, index) => lane(run, name, index));
  styled(fill($("lanes"), lanes, axis(cells.length)), { count: cells.length });
  const entry = (kind, text) => make("span", {}, make(`i.swatch.${kind}`), text);
  fill(
    $("legend"),
    make("bdi", { id: "readout" }),
    run.answer?.scores && entry("scale", "score"),
    run.label && entry("labelled", "label"),
    entry("marked", "your mark"),
    search.pattern && entry("hit", "match"),
  );
}

function readOut(step) {
  const score = scoreText(view.run, step);
  fill($("readout"), `Step ${step} · `, make("bdi", {}, agentOf(view.run, step)), score && ` · score ${score}`);
}
