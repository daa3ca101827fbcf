// What surrounds the panes: the count of marks, Undo, Import and Export, and which pane is shown.

import { runs } from "./data.js";
import { $, fill, printable } from "./dom.js";
import { on } from "./events.js";
import { canExport, exportLabels } from "./export.js";
import { importLabels } from "./import.js";
import { redate } from "./marking.js";
import { decisiveStep, labelOf, markOf } from "./marks.js";
import { Refusal } from "./rows.js";
import { changesMade, redo, undo } from "./store.js";
import { go, view } from "./view.js";

function notify(text, refused = false) {
  fill($("notice-text"), printable(text));
  $("notice").classList.toggle("calm", !refused);
  $("notice").hidden = !text;
}

async function importFile(file) {
  try {
    notify(importLabels(new Uint8Array(await file.arrayBuffer())));
  } catch (error) {
    if (!(error instanceof Refusal || error instanceof DOMException)) throw error;
    notify(`Nothing was imported from ${file.name}: ${error.message}`, true);
  }
}

// The run is shown, or nobody could tell what was undone.
function showChange(change) {
  if (!change) return;
  const { run } = change;
  notify("");
  if (run) redate(run);
  if (run && run !== view.run) go(run, decisiveStep(run) ?? 0);
  else go(view.run, view.step, { scroll: false });
}

export const undoLast = () => showChange(undo());
export const redoLast = () => showChange(redo());

function drawCounts() {
  const marked = runs.filter(markOf).length;
  const modelled = runs.filter(labelOf).length - marked;
  const last = changesMade().at(-1);
  fill($("marked"), `${marked} of ${runs.length} marked`, modelled && `, ${modelled} model-labelled`);
  $("export").disabled = !canExport();
  Object.assign($("undo"), { disabled: !last, title: last ? `Undo: ${last.name}` : "" });
}

// A narrow window has room for the list or for a run.
function showList(shown) {
  document.body.classList.toggle("listing", shown);
  $("show-list").ariaExpanded = String(shown);
}

export function startFrame() {
  on("stored", drawCounts);
  on("opened", (run) => {
    $("run").hidden = !run;
    $("overview").hidden = Boolean(run);
  });
  on("moved", ({ focus }) => {
    if (focus) showList(false);
    if (focus && !view.run) $("overview").focus();
  });
  $("show-list").onclick = () => showList($("show-list").ariaExpanded !== "true");
  $("undo").onclick = undoLast;
  $("export").onclick = exportLabels;
  $("import").onclick = () => $("file").click();
  $("file").onchange = async () => {
    await importFile($("file").files[0]);
    $("file").value = ""; // or the same file, once mended, could not be chosen again
  };
  $("dismiss").onclick = () => notify("");
  drawCounts();
}
