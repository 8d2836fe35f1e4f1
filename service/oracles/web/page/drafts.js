// Ticks that are not saved yet. The tab keeps them for each annotator, for both ways of annotating.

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
    return new Map(this.#read(...partsOf(query)));
  }

  tick(query, ticks) {
    this.#write([...new Map([...this.of(query), ...ticks])], ...partsOf(query));
  }

  // Of one label, or else of all.
  discard(query, label) {
    const left = [...this.of(query)].filter(([name]) => label !== undefined && name !== label);
    this.#write(left.length ? left : null, ...partsOf(query));
  }

  // `renames` has the present name of each label that is not retired.
  rename(query, renames) {
    const ticks = [...this.of(query)].filter(([name]) => renames.has(name)).map(([name, ticked]) => [renames.get(name), ticked]);
    this.#write(ticks.length ? ticks : null, ...partsOf(query));
  }

  // The step by label that is under way: { label, stay, skipped }, or nothing.
  get step() {
    return this.#read();
  }

  set step(step) {
    this.#write(step);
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
