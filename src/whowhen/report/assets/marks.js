// The person's marks, kept under the digest of a run's steps so that they outlive this file.

const PREFIX = "whowhen.mark.";
const marks = new Map();
const clearedReasons = new Map(); // so that clearing a mark by accident loses no typing

function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    $("no-storage").hidden = false;
    return null;
  }
}

function probeStorage() {
  withStorage((storage) => {
    storage.setItem("whowhen.probe", "1");
    storage.removeItem("whowhen.probe");
  });
}

// Other local files share this storage, so what it holds is checked.
function loadMark(run) {
  marks.delete(run.digest);
  try {
    const { step, reason } = JSON.parse(withStorage((storage) => storage.getItem(PREFIX + run.digest)));
    if (Number.isInteger(step) && run.steps[step] && typeof reason === "string") {
      marks.set(run.digest, { step, reason });
    }
  } catch {
    // There is no mark, or a damaged one.
  }
}

const markOf = (run) => marks.get(run.digest);

function setMark(run, step, reason = markOf(run)?.reason ?? clearedReasons.get(run.digest) ?? "") {
  marks.set(run.digest, { step, reason });
  withStorage((storage) => storage.setItem(PREFIX + run.digest, JSON.stringify({ step, reason })));
}

function clearMark(run) {
  if (markOf(run)) clearedReasons.set(run.digest, markOf(run).reason);
  marks.delete(run.digest);
  withStorage((storage) => storage.removeItem(PREFIX + run.digest));
}

function labelRow(run) {
  const { step, reason } = markOf(run);
  const agent = run.agents[run.steps[step].lane];
  return `${JSON.stringify({ id: run.id, log: run.digest, agent, step, reason: reason.trim() || null })}\n`;
}

function exportLabels() {
  const rows = runs.filter(markOf).map(labelRow);
  if (!rows.length) return;
  const href = URL.createObjectURL(new Blob(rows, { type: "application/jsonl" }));
  make("a", { href, download: "labels.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
