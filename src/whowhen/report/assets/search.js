// A search for literal text, in any case, over all runs.

const MOST_HIGHLIGHTS = 500; // in one text; one letter can match a million times
const search = { pattern: null, hits: new Map() }; // hits: each matching run, with its matching steps

const firstMatch = (text) => (search.pattern ? text.search(search.pattern) : -1);
const matches = (...texts) => texts.some((text) => firstMatch(text) >= 0);
const hitsIn = (run) => search.hits.get(run) ?? [];

function setQuery(query) {
  const literal = query.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  search.pattern = literal ? new RegExp(literal, "gi") : null;
  search.hits.clear();
  for (const run of search.pattern ? runs : []) {
    const steps = run.steps.flatMap((step, number) =>
      matches(run.lanes[step.lane], step.note, step.source, step.text) ? [number] : [],
    );
    if (steps.length || matches(run.title, run.task)) search.hits.set(run, steps);
  }
}

function highlighted(text) {
  const parts = [];
  let end = 0;
  for (const match of search.pattern ? text.matchAll(search.pattern) : []) {
    parts.push(text.slice(end, match.index), make("mark", {}, match[0]));
    end = match.index + match[0].length;
    if (parts.length >= 2 * MOST_HIGHLIGHTS) break;
  }
  return [...parts, text.slice(end)];
}
