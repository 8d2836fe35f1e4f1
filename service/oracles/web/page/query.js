// A query as the page holds it. The oracle's card says what is true of it, and says so again when that changes.

import { implied } from "./rules.js";
import { carryOver } from "./suggestions.js";

export const ticket = ({ id, round }) => ({ id, round });
export const same = (one) => (other) => one.id === other.id && one.round === other.round;

// Label names go in Maps, where "constructor" is a name like any other.
export const unpacked = (card) => ({
  ...card,
  probabilities: new Map(Object.entries(card.probabilities)),
  descriptions: new Map(Object.entries(card.descriptions)),
  keywords: new Map(Object.entries(card.keywords)),
  judged: new Map(Object.entries(card.judged)),
  own: new Map(Object.entries(card.own)),
  implied: implied(card.rules, new Map(Object.entries(card.judged))),
});

const sorted = (map) => [...map].sort();
const wording = (query) => JSON.stringify([query.label_set, query.rules, sorted(query.descriptions), sorted(query.keywords)]);

// In place, as the views know a query by its identity. Returns what a view must follow, if anything.
export function update(query, { renames: given, ...card }) {
  const [renames, before, judged] = [new Map(Object.entries(given)), { ...query }, JSON.stringify(sorted(query.judged))];
  Object.assign(query, unpacked(card));
  query.ticked &&= query.ticked.filter((name) => renames.has(name)).map((name) => renames.get(name));
  const corrected = query.corrected !== before.corrected;
  if (corrected && query.settled) query.ticked = query.settled;
  const reworded = wording(before) !== wording(query);
  if (!reworded && !corrected && judged === JSON.stringify(sorted(query.judged))) {
    Object.assign(query, { suggested: before.suggested, probabilities: before.probabilities }); // as they are on show
    return null;
  }
  carryOver(query, before, renames);
  return { query, renames, reworded, moved: before.label_set.some((name) => renames.get(name) !== name) };
}
