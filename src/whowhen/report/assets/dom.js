// The data, what is selected, and the one way that elements are made.

const $ = (id) => document.getElementById(id);
const { runs, blame } = JSON.parse($("data").textContent);
const view = { run: null, step: 0 };

// Strings among the children become text nodes, so nothing from a log is ever parsed as markup.
function make(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function styled(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  return node;
}

const keycap = (key) => make("kbd", { ariaHidden: "true" }, key);
const tag = (kind, text, title = "") => make(`span.tag.${kind}`, { title }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const agentOf = (run, step) => run.lanes[run.steps[step].lane];
const suspectOf = (run) => run.answer?.step ?? null;
const scoreText = (run, step) => run.answer?.scores?.[step].toFixed(2) ?? "";
const laneDot = (lane) => styled(make("i.dot"), { hue: (215 + lane * 137.5) % 360 });

// Shades are relative to the run's top score, or a long run would be all pale.
function heats(run) {
  const scores = run.answer?.scores;
  if (!scores) return run.steps.map((_, step) => Number(step === suspectOf(run)));
  const top = scores.reduce((a, b) => Math.max(a, b), 0) || 1;
  return scores.map((score) => score / top);
}
