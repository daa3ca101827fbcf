// The start. Parts hear of a change in this order: a pane is shown before it is drawn, and drawn before it scrolls.

import { startAddress } from "./address.js";
import { startAnswer } from "./answer.js";
import { startChange } from "./change.js";
import { runs } from "./data.js";
import { startDetails } from "./details.js";
import { startFinder } from "./finder.js";
import { startForm } from "./form.js";
import { startFrame } from "./frame.js";
import { startKeys } from "./keys.js";
import { startList } from "./list.js";
import { startOverview } from "./overview.js";
import { startSteps } from "./steps.js";
import { startStore } from "./store.js";
import { startTimeline } from "./timeline.js";

startStore();
startFrame();
startOverview();
startAnswer();
startForm();
startChange();
startTimeline();
startDetails();
startSteps();
startList();
if (runs.length) {
  startFinder();
  startKeys();
  startAddress();
}
