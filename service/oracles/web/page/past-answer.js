// One instance in the history: its answers side by side, and the form that corrects them.

import { request } from "./api.js";
import { content } from "./card.js";
import { Correction } from "./correction.js";
import { badge, button, el, number } from "./dom.js";
import { ticket } from "./query.js";

const MOST_NAMED = 6;

export const who = (annotator) => annotator || "(no name)";

const listed = (names) => (names.length > MOST_NAMED ? `${number(names.length)} labels` : names.join(", "));
const when = (time) => new Date(time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

// Each disputed label is spelt out in every column, so that a "no" is as plain to see as a "yes".
function said({ present, unjudged }, disputed, tied = []) {
  const tag = (text, differs) => el("li", { dir: "auto", class: differs ? "differs" : "" }, text);
  const open = unjudged.filter((name) => !tied.includes(name));
  const denied = disputed.filter((name) => !present.includes(name) && !unjudged.includes(name));
  return [
    el(
      "ul",
      { class: "tags" },
      present.map((name) => tag(name, disputed.includes(name))),
      denied.map((name) => el("li", { class: "differs denied" }, el("i", {}, "not "), el("bdi", {}, name))),
    ),
    !present.length && !unjudged.length && el("p", { class: "muted" }, "None applies."),
    open.length > 0 && el("p", { class: "muted" }, `Not judged: ${listed(open)}.`),
    tied.length > 0 && el("p", { class: "muted" }, `Tied, so not learned: ${listed(tied)}.`),
  ];
}

const column = (answer, disputed) =>
  el(
    "div",
    { class: "answer" },
    el(
      "p",
      {},
      el("b", { dir: "auto" }, who(answer.annotator)),
      answer.overrules && [" ", badge("Overrules")],
      !answer.counts && [" ", badge("Weight 0")],
    ),
    el("p", { class: "muted" }, when(answer.time)),
    answer.skipped ? el("p", { class: "muted" }, "Skipped.") : said(answer, disputed),
  );

function result({ answers, verdict, tied }) {
  if (answers.length < 2) return null;
  return el(
    "div",
    { class: "answer verdict" },
    el("p", {}, el("b", {}, "Result")),
    el("p", { class: "muted" }, "What the answers come to"),
    said(verdict, [], tied),
  );
}

export class PastAnswer {
  #heading = el("div", { class: "heading" });
  #instance = el("div", { class: "instance", tabindex: 0, role: "group", "aria-label": "The instance" });
  #answers = el("div", { class: "answers" });
  #state = el("p", { class: "state", role: "status" });
  #open = button("Correct", () => this.#edit());
  node = el("article", { class: "card" }, this.#heading, this.#instance, this.#answers, this.#state, this.#open);
  corrections = 0;
  #session;
  #onCorrected;
  #row = null;
  #labelSet = null;
  #form = null;

  constructor(session, onCorrected) {
    [this.#session, this.#onCorrected] = [session, onCorrected];
  }

  get ticket() {
    return ticket(this.#row);
  }

  // Returns whether anything is new.
  show(row, { labels, rules }) {
    const [before, labelSet] = [this.#row, { labels, rules }];
    if (JSON.stringify([row, labelSet]) === JSON.stringify([before, this.#labelSet])) return false;
    [this.#row, this.#labelSet] = [row, labelSet];
    const isOther = before && (before.digest !== row.digest || before.round !== row.round);
    if (!before || isOther) this.#instance.replaceChildren(content({ ...row }));
    this.#heading.replaceChildren(
      el("span", { class: "id", title: row.id }, row.id),
      row.disputed.length ? badge("Disagreement", "differs") : "",
    );
    this.#answers.replaceChildren(...row.answers.map((answer) => column(answer, row.disputed)), result(row) ?? "");
    this.#open.textContent = row.disputed.length ? "Settle" : "Correct";
    if (isOther) {
      this.#form?.escape(); // its ticks were for the instance that had this id before
      this.#state.textContent = "This id now stands for another instance.";
    }
    this.#form?.offer(labelSet);
    return true;
  }

  #edit() {
    const { verdict, disputed, digest } = this.#row;
    const ticked = verdict.present;
    let seen = this.#row.answers.at(-1).time;
    const close = () => {
      this.#form.node.remove();
      this.#form = null;
      this.#open.hidden = false;
      this.#open.focus();
    };
    const save = async (labels) => {
      const { id } = this.#row;
      const correction = { annotator: this.#session.annotator, id, labels, seen, digest };
      const reply = await request("history/corrections", correction).catch(async (error) => {
        // What was refused as unseen is shown now, so saving again goes through.
        const now = await request("history/rows", { ids: [id] }).catch(() => null);
        if (now?.rows.length) this.show(now.rows[0], now);
        seen = this.#row.answers.at(-1).time;
        throw error;
      });
      this.corrections += 1;
      this.show(reply.rows[0], reply);
      this.#state.textContent = "Corrected.";
      this.#onCorrected();
      if (this.#form) close();
    };
    this.#form = new Correction(this.#labelSet, ticked, disputed, save, close);
    this.#open.hidden = true;
    this.#state.textContent = "";
    this.node.append(this.#form.node);
    this.#form.focus();
  }
}
