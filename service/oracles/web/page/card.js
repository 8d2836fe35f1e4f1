// How an instance is shown.

import { badge, el } from "./dom.js";
import { marked } from "./marks.js";
import { keepAsSeen } from "./suggestions.js";

const REASONS = new Map([
  ["audit", "Random check"],
  ["second-opinion", "Second opinion"],
  ["review", "Review"],
]);

const pairs = (rows) =>
  el("dl", { class: "fields" }, rows.map(([name, value]) => [el("dt", {}, name), el("dd", { dir: "auto" }, value)]));

// Made once, so that a query in waiting has its image loaded when its turn comes.
export function picture(query) {
  if (query.image && !query.picture) {
    query.picture = el("img", { alt: "The instance's image", referrerpolicy: "no-referrer", src: query.image });
    query.picture.addEventListener("error", () => (query.picture.alt = "The image could not be loaded"));
  }
  return query.picture;
}

export const heading = (query) => [
  el("span", { class: "id", title: query.id }, query.id),
  REASONS.has(query.reason) && badge(REASONS.get(query.reason)),
  query.expired && badge("Overdue"),
];

// With `label`, only that label's words are marked. From now on the query keeps its suggestions.
export function content(query, label) {
  keepAsSeen(query);
  const text = query.text && el("p", { class: "text" }, query.text);
  const fields = query.fields.length > 0 && pairs(query.fields);
  const passages = new Map(query.fields.map(([name], place) => [name, fields.children[2 * place + 1]]));
  if (text) passages.set(null, text);
  return el(
    "div",
    { class: "content", tabindex: 0 },
    picture(query),
    text,
    fields,
    marked(query, passages, label),
    query.meta.length > 0 && el("details", {}, el("summary", {}, "More about it"), pairs(query.meta)),
  );
}
