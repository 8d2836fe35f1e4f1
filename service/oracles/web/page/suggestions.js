// Keeping the suggestions of held queries fresh until they are seen, and fetching their marks.

import { request } from "./api.js";
import { onErasure } from "./erasures.js";
import { markedLabels, repaint } from "./marks.js";
import { keep, recall } from "./storage.js";

const SOON_MS = 200; // while marks are being worked out
const LATER_MS = 1500;
const MOST_AT_ONCE = 100;
const MOST_REMEMBERED = 200;

const keyOf = ({ id, round }) => JSON.stringify([id, round]);

// What each query suggested when it was first shown. That outlasts a new lease and a reload.
let seen = new Map();

function ticketOf(key) {
  const [id, round] = JSON.parse(key);
  return { id, round };
}

onErasure(
  () => [...seen.keys()].map(ticketOf),
  (isErased) => {
    seen = new Map([...seen].filter(([key]) => !isErased(ticketOf(key))));
    keep("suggestions seen", [...seen]);
  },
);

export function keepAsSeen(query) {
  if (query.reason !== "strategy" || seen.has(keyOf(query))) return;
  seen.set(keyOf(query), { suggested: query.suggested, probabilities: Object.fromEntries(query.probabilities) });
  if (seen.size > MOST_REMEMBERED) seen.delete(seen.keys().next().value);
  try {
    keep("suggestions seen", [...seen]);
  } catch {
    // A full store must not keep the query from being shown.
  }
}

function take(query, hints) {
  if (!hints?.suggested.every((name) => query.label_set.includes(name))) return;
  if (JSON.stringify(hints.suggested) !== JSON.stringify(query.suggested)) query.marks = undefined;
  query.suggested = hints.suggested;
  query.probabilities = new Map(Object.entries(hints.probabilities));
}

// A new card has the recorded suggestions. Those on show stay, under the labels' new names.
export function carryOver(query, before, renames) {
  if (query.reason !== "strategy") return;
  query.suggested = before.suggested.filter((name) => renames.has(name)).map((name) => renames.get(name));
  query.probabilities = new Map([...before.probabilities].filter(([name]) => renames.has(name)).map(([name, p]) => [renames.get(name), p]));
  query.marks = undefined;
  if (seen.delete(keyOf(query))) keepAsSeen(query);
}

let held = () => [];
let timer = null;
let asking = false;

// For a query that has just been leased.
export function freshened(query) {
  if (query.reason === "strategy") take(query, seen.get(keyOf(query)) ?? query.fresh);
  askIn(0);
  return query;
}

export function followSuggestions(queries) {
  held = queries;
  seen = new Map(recall("suggestions seen"));
}

function askIn(ms) {
  clearTimeout(timer);
  timer = setTimeout(ask, ms);
}

const isSettled = (query) => seen.has(keyOf(query)) && (query.marks || !query.suggested.length);
const unsettled = () => held().filter((query) => query.reason === "strategy" && !isSettled(query));

async function ask() {
  if (asking) return;
  const queries = unsettled().slice(0, MOST_AT_ONCE);
  if (!queries.length || document.hidden) return askIn(LATER_MS);
  asking = true;
  // The lease tells of an oracle that is away, and the page works without any of this.
  const waiting = await exchange(queries).catch(() => false);
  asking = false;
  askIn(waiting || unsettled().some((query) => !queries.includes(query)) ? SOON_MS : LATER_MS);
}

// Returns whether marks are still to come.
async function exchange(queries) {
  const sent = queries.map((query) => ({ id: query.id, round: query.round, suggested: markedLabels(query) }));
  const reply = await request("suggestions", { queries: sent });
  const known = new Map(reply.queries.map((each) => [keyOf(each), each]));
  for (const [place, query] of queries.entries()) {
    const { fresh, marks } = known.get(keyOf(query)) ?? {};
    if (marks && String(sent[place].suggested) === String(markedLabels(query))) query.marks = marks;
    if (seen.has(keyOf(query))) repaint(query);
    else take(query, fresh);
  }
  return queries.some((query) => known.has(keyOf(query)) && !query.marks);
}
