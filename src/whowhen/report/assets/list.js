// The list of runs, and the agents that are blamed most, which filter it.

const list = { shown: [], blamed: null, rows: new Map() };

// No answer at all is the least certain.
const certainty = (run) => (suspectOf(run) === null ? -1 : (run.answer.scores?.[run.answer.step] ?? 2));
const ORDERS = {
  read: () => 0,
  uncertain: certainty,
  unmarked: (run) => Number(Boolean(markOf(run))),
};

function summary(run) {
  const step = run.answer ? run.answer.step : (run.label?.step ?? null);
  if (search.pattern) return hitsIn(run).length ? `In ${counted(hitsIn(run).length, "step")}` : "In the id or task";
  if (step === null) return run.answer ? "No answer" : counted(run.steps.length, "step");
  return [`Step ${step} · `, make("bdi", {}, agentOf(run, step))];
}

// Ids may share their start or their end, so the middle is what gets cut.
function shortId(id) {
  const letters = [...id];
  const cut = letters.length > 24 ? -8 : letters.length;
  const part = (kind, ...range) => make(`bdi.${kind}`, {}, letters.slice(...range).join(""));
  return make("span.run-id", {}, part("head", 0, cut), part("tail", cut));
}

function runRow(run) {
  const step = suspectOf(run);
  return make(
    "button.run",
    { title: run.title, tabIndex: -1, onclick: () => openRun(run, { focus: false }) },
    shortId(run.title),
    make("span.tick", { role: "img", ariaLabel: "marked" }, "✓"),
    make("span.run-task", {}, run.task.slice(0, 120)),
    make("span.run-summary", {}, summary(run)),
    make(
      "span.run-score",
      {},
      run.succeeded && tag("plain", "succeeded"),
      run.answer?.unfamiliar && tag("caution", "unfamiliar"),
      step !== null && scoreText(run, step),
    ),
  );
}

// The order is fixed here and not at each mark, so that the list never moves under the person's hands.
function drawList() {
  const key = ORDERS[$("order").value];
  const pool = list.blamed ? list.blamed.runs.map((index) => runs[index]) : runs;
  list.shown = pool.filter((run) => !search.pattern || search.hits.has(run)).sort((a, b) => key(a) - key(b));
  list.rows = new Map(list.shown.map((run) => [run, runRow(run)]));
  const items = [...list.rows.values()].map((row) => make("li", {}, row));
  fill($("runs"), items.length ? items : make("li.none", {}, "No run matches."));
  const all = counted(runs.length, "run");
  fill($("listed"), items.length < runs.length ? `${items.length} of ${all}` : all);
  const steps = list.shown.reduce((sum, run) => sum + hitsIn(run).length, 0);
  fill($("found"), search.pattern && (items.length ? `In ${counted(steps, "step")}` : "No match"));
  drawListState();
}

function drawListState() {
  const stop = list.rows.has(view.run) ? view.run : list.shown[0];
  for (const [run, row] of list.rows) {
    row.ariaCurrent = run === view.run ? "true" : null;
    row.tabIndex = run === stop ? 0 : -1;
    row.classList.toggle("is-marked", Boolean(markOf(run)));
  }
  const count = runs.filter(markOf).length;
  fill($("marked"), `${count} of ${runs.length} marked`);
  $("export").disabled = !count;
}

// Not scrollIntoView, which would also move the page of a narrow window.
function scrollListTo(run) {
  const row = list.rows.get(run)?.getBoundingClientRect();
  const pane = $("runs").getBoundingClientRect();
  if (row) $("runs").scrollTop += Math.min(row.top - pane.top, 0) + Math.max(row.bottom - pane.bottom, 0);
}

function drawBlame() {
  const rows = blame.map((entry) => {
    const onclick = () => {
      list.blamed = list.blamed === entry ? null : entry;
      rows.forEach((row, index) => (row.ariaPressed = String(blame[index] === list.blamed)));
      refilter();
    };
    const share = entry.runs.length / runs.length;
    const row = make(
      "button.blamed",
      { ariaPressed: "false", title: `List only the runs that blame ${entry.agent}`, onclick },
      make("bdi", {}, entry.agent),
      " ",
      make("b", {}, String(entry.runs.length)),
      " ",
      make("span.quiet", {}, `${Math.round(100 * share)}%`),
    );
    return styled(row, { share: entry.runs.length / blame[0].runs.length });
  });
  fill($("blamed"), rows);
  $("blame").hidden = !rows.length || runs.length < 2;
}
