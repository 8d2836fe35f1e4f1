// One row of the list: its labels and where they came from, its answers side by side, and its form.

import { request } from "./api.js";
import { content } from "./card.js";
import { badge, button, el, number } from "./dom.js";
import { Drafts } from "./drafts.js";
import { markTerms } from "./found-words.js";
import { ticket } from "./query.js";
import { RowForm } from "./row-form.js";

export const SOURCES = {
  model: "Labelled by the model",
  answer: "Answered",
  file: "Labelled in the file",
  mixed: "Partly answered",
  unchecked: "Answered, not checked",
};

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

function final({ source, labels }) {
  if (source === "check") return el("p", { class: "muted" }, "The model's labels stay hidden until this random check is answered.");
  return ["model", "mixed"].includes(source) && el("div", { class: "final" }, said({ present: labels, unjudged: [] }, []));
}

// It is rounded down, so that only an answer reads as certain.
function origin({ source, confidence }) {
  const sure = ["model", "mixed", "unchecked"].includes(source) ? `, ${Math.min(99, Math.floor(100 * confidence))}% sure` : "";
  return source in SOURCES && badge(SOURCES[source] + sure, "source");
}

export class Row {
  #badges = el("span", { class: "badges" });
  #id = el("span", { class: "id" });
  #instance = el("div", { class: "instance", role: "group", "aria-label": "The row" });
  #labels = el("div");
  #state = el("span", { class: "state", role: "status" });
  #open = button("", () => this.edit(), { class: "opener" });
  node = el("article", { class: "card" }, el("div", {}, el("div", { class: "heading" }, this.#id, this.#badges, this.#state, this.#open), this.#instance, this.#labels));
  terms = [];
  #session;
  #drafts;
  #reload;
  #goOn;
  #row = null;
  #labelSet = null;
  #drawn = {};
  #wasOpen = false; // it had no answer when it was listed
  #form = null;

  constructor(session, reload, goOn) {
    [this.#session, this.#drafts, this.#reload, this.#goOn] = [session, new Drafts(session), reload, goOn];
  }

  get ticket() {
    return ticket(this.#row);
  }

  get isOpen() {
    return Boolean(this.#form);
  }

  get isAnswered() {
    return this.#row.answers.some(({ skipped }) => !skipped);
  }

  // Whether saving gives an answer of one's own, and does not overrule others.
  get #isOwn() {
    const isOthers = ({ skipped, annotator }) => !skipped && annotator !== this.#session.annotator;
    return this.#wasOpen && !this.#row.answers.some(isOthers);
  }

  // With no `row`, it has no answers.
  show(row, { labels, rules }) {
    const before = this.#row;
    const none = { answers: [], disputed: [], verdict: null };
    this.#row = { ...(row ? { ...none, ...row } : { ...before, ...none }), label_set: labels.map(({ name }) => name), numbers: labels.map((each) => each.number) };
    this.#labelSet = { labels, rules };
    const isOther = before && (before.digest !== this.#row.digest || before.round !== this.#row.round);
    if (isOther) {
      this.#close(); // its ticks were for the instance that had this id before
      this.#state.textContent = "This id now stands for another instance.";
    }
    if (!before || isOther) this.#wasOpen = !this.isAnswered && Boolean(row.final || !row.answers);
    this.#draw();
    this.#form?.offer(this.#labelSet);
    if (!before && this.#drafts.of(this.#row).size) this.#makeForm();
    return this;
  }

  // A long text scrolls within its card, so that the labels stay near.
  scrollToMark() {
    const body = this.#instance.firstChild;
    body.scrollTop = (body.querySelector("mark")?.offsetTop ?? 0) - body.clientHeight / 3;
  }

  edit() {
    if (!this.#form) this.#makeForm();
    this.focus();
    this.node.scrollIntoView({ block: "nearest" });
  }

  focus() {
    this.#form.focus();
  }

  #draw() {
    const row = this.#row;
    const now = { text: JSON.stringify([row.digest, row.round, this.terms]), rest: JSON.stringify(row) };
    if (now.text !== this.#drawn.text) {
      this.#instance.replaceChildren(content({ ...row }));
      for (const node of this.#instance.querySelectorAll(".text, .content > .fields dd")) markTerms(node, this.terms);
      this.#id.textContent = this.#id.title = row.id;
      if (this.node.isConnected) this.scrollToMark();
    }
    if (now.rest !== this.#drawn.rest) {
      const badges = [row.final && origin(row.final), row.queued && badge("In the queue"), row.disputed.length > 0 && badge("Disagreement", "differs")];
      const answers = row.answers.length > 0 && el("div", { class: "answers" }, row.answers.map((answer) => column(answer, row.disputed)), result(row));
      this.#badges.replaceChildren(...badges.filter(Boolean));
      this.#labels.replaceChildren(...[row.final && final(row.final), answers].filter(Boolean));
      const own = this.isAnswered ? "Change" : row.final?.labels ? "Correct" : "Label";
      this.#open.textContent = this.#isOwn ? own : row.disputed.length ? "Settle" : "Correct";
    }
    this.#drawn = now;
  }

  #close() {
    const hadFocus = this.node.contains(document.activeElement);
    this.#form?.node.remove();
    this.#form = null;
    this.#open.hidden = false;
    if (hadFocus) this.#open.focus({ preventScroll: true });
  }

  #makeForm() {
    const { final: shown, verdict, disputed, label_set: names, id, digest } = this.#row;
    const draft = this.#drafts.of(this.#row);
    const latest = () => this.#row.answers.at(-1)?.time ?? 0;
    let [seen, isOwn] = [latest(), this.#isOwn];
    const close = () => {
      this.#drafts.discard(this.#row);
      this.#close();
    };
    const save = async (labels, confirmed) => {
      const said = { annotator: this.#session.annotator, id, digest, labels };
      try {
        await (isOwn ? request("examples", { ...said, confirmed }) : request("corrections", { ...said, seen }));
      } catch (error) {
        // What was refused as unseen is shown now, so saving again goes through.
        await this.#reload();
        [seen, isOwn] = [latest(), this.#isOwn];
        this.#form?.offer(this.#labelSet, isOwn);
        throw error;
      }
      await this.#reload();
      this.#state.textContent = labels ? (isOwn ? "Saved." : "Corrected.") : "Withdrawn.";
      const wasInUse = this.node.contains(document.activeElement);
      close();
      if (isOwn && labels && wasInUse) this.#goOn();
    };
    const ticked = names.filter((name) => draft.get(name) ?? (shown?.labels ?? verdict?.present ?? []).includes(name));
    const keep = (judged) => this.#drafts.tick(this.#row, judged);
    this.#form = new RowForm(this.#labelSet, { ticked, disputed, isOwn, canWithdraw: this.isAnswered }, { save, close, keep });
    this.#open.hidden = true;
    this.#state.textContent = "";
    this.node.append(this.#form.node);
  }
}
