// The frame around the two ways of annotating: its buttons, and why there is no query to show.

import { $, counted } from "./dom.js";
import { showEnding } from "./ending.js";
import { ANSWER_BUTTONS } from "./glance.js";
import { isSingle } from "./rules.js";

export const UNDO_DEPTH = 100;

const queries = (count) => counted(count, "open query", "open queries");

export function enableButtons(canAnswer, canUndo) {
  for (const each of ANSWER_BUTTONS) each.disabled = !canAnswer;
  $("undo").disabled = !canUndo;
}

// Shows the view's section, or else why there is nothing in it.
export function frame(section, session, canUndo, forWhat = "") {
  const empty = !session.queries.length;
  $(section).hidden = empty;
  $("empty").hidden = !empty;
  [$("empty").querySelector("h1").textContent, $("empty-why").textContent] = whyEmpty(session, forWhat);
  showEnding(empty && !session.trouble && session.news?.work?.end);
  if (!empty) $("none").hidden = section === "instance" && isSingle(session.queries[0].rules);
  enableButtons(!empty, canUndo);
}

// A heading and a sentence. `news` is the oracle's latest reply, or nothing while one is awaited.
function whyEmpty({ news, trouble }, forWhat) {
  if (trouble?.status) return ["Just a moment", "This page goes on by itself."];
  if (trouble) return ["askwise has stopped, or cannot be reached", "If its command has ended, run it again. This page then goes on by itself."];
  if (!news || news.collecting) return ["Fetching queries…", news?.collecting ?? ""];
  const { open, elsewhere, for_others: forOthers = 0 } = news;
  const rest = open - elsewhere - forOthers;
  const reasons = [
    forWhat && rest > 0 && `Nothing is left${forWhat}. Go to another label for ${queries(rest)}.`,
    elsewhere > 0 && `Other annotators hold ${queries(elsewhere)}. Unanswered ones come back.`,
    forOthers > 0 && `You have had your say on ${queries(forOthers)}. Someone else must look again.`,
  ].filter(Boolean);
  if (!reasons.length) {
    return [news.work?.end?.title ?? "Nothing to answer just now", news.why_empty ?? `New queries${forWhat} will show here as soon as the model asks them.`];
  }
  const title = forWhat && rest > 0 ? "This label is done" : elsewhere ? "The rest are with others" : "The rest need another person";
  return [title, reasons.join(" ")];
}
