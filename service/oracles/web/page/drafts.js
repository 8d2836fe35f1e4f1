// Ticks that are not saved yet. The tab keeps them for each annotator, for every screen.
// They go by the labels' numbers, so they follow a rename.

import { onErasure } from "./erasures.js";
import { keep, recall } from "./storage.js";

const MOST_KEPT = 100; // a query that went to someone else leaves its draft behind

const stored = () => new Map(recall("drafts"));
const partsOf = ({ id, round, digest }) => [id, round, digest];

// The queries that a draft is about, or that a step skips.
function subjects([key, draft]) {
  const [, id, round] = JSON.parse(key);
  return draft.skipped ?? [{ id, round }];
}

onErasure(
  () => recall("drafts").flatMap(subjects),
  (isErased) => {
    const drafts = recall("drafts");
    for (const [, draft] of drafts) draft.skipped &&= draft.skipped.filter((each) => !isErased(each));
    keep("drafts", drafts.filter((each) => !subjects(each).some(isErased)));
  },
);

export class Drafts {
  #session;

  constructor(session) {
    this.#session = session;
  }

  // From label names to whether they are ticked.
  of(query) {
    const ticks = new Map(this.#read(...partsOf(query)));
    return new Map(query.label_set.map((name, at) => [name, ticks.get(query.numbers[at])]).filter(([, ticked]) => ticked !== undefined));
  }

  tick(query, ticks) {
    this.#keep(query, [...new Map([...this.of(query), ...ticks])]);
  }

  // Of one label, or else of all.
  discard(query, label) {
    this.#keep(query, [...this.of(query)].filter(([name]) => label !== undefined && name !== label));
  }

  // The step by label that is under way: { label, stay, skipped }, or nothing.
  get step() {
    return this.#read();
  }

  set step(step) {
    this.#write(step);
  }

  #keep(query, ticks) {
    const numbers = new Map(query.label_set.map((name, at) => [name, query.numbers[at]]));
    this.#write(ticks.length ? ticks.map(([name, ticked]) => [numbers.get(name), ticked]) : null, ...partsOf(query));
  }

  #key(parts) {
    return JSON.stringify([this.#session.annotator, ...parts]);
  }

  #read(...parts) {
    return stored().get(this.#key(parts));
  }

  #write(value, ...parts) {
    const all = stored();
    all.delete(this.#key(parts));
    if (value) all.set(this.#key(parts), value);
    keep("drafts", [...all].slice(-MOST_KEPT));
  }
}
