// Label-wise annotation: one label at a time, over a batch of instances.

import { content, heading } from "./card.js";
import { describedBy } from "./descriptions.js";
import { $, checkbox, el, main, moveFocus, notify } from "./dom.js";
import { Drafts } from "./drafts.js";
import { onErasure } from "./erasures.js";
import { frame, UNDO_DEPTH } from "./frame.js";
import { present } from "./glance.js";
import { digitOf, DIGITS } from "./keys.js";
import { same, ticket } from "./query.js";
import { fault, implied, Objection } from "./rules.js";
import { matching } from "./typing.js";

const BATCH = DIGITS;
const LINE_PIXELS = 12; // of a text, that must be above the footer for it to count as seen

const lacks = (query, label) => query.label_set.includes(label) && !query.judged.has(label) && !query.implied.has(label);
const isWhole = (query) => !query.label_set.some((name) => lacks(query, name));
const mayJudge = (query, label) => lacks(query, label) || query.own.has(label) || query.implied.has(label);
const REVISITING = "Your earlier ticks stand until you save again. Skip withdraws only this label.";

export class ByLabel {
  #session;
  #drafts;
  #label = null;
  #lastNames = [];
  #page = null; // { label, rows: [{ query, ticked, skipped, seen }] }
  #done = [];
  #objection = new Objection();
  #sight = null;

  constructor(session) {
    this.#session = session;
    this.#drafts = new Drafts(session);
    $("jump").addEventListener("input", (event) => {
      // Choosing from the list is the only input that is not typing or pasting.
      if ((event.inputType ?? "insertReplacementText") === "insertReplacementText") this.#jump();
    });
    onErasure(
      () => [this.#page ?? [], this.#done].flat().flatMap(({ rows }) => rows.map((row) => row.query)),
      (isErased) => {
        const without = (page) => ({ ...page, rows: page.rows.filter((row) => !isErased(row.query)) });
        this.#done = this.#done.map(without).filter(({ rows }) => rows.length);
        if ($("label").hidden) this.#show(null); // on show, the session takes it away
        session.sync();
      },
    );
  }

  get shown() {
    return this.#page?.rows.map((row) => row.query) ?? [];
  }

  forget() {
    this.#done = [];
    $("stay").checked = false;
  }

  resume() {
    const { step } = this.#drafts;
    if (step) [this.#label, $("stay").checked] = [step.label, step.stay];
  }

  wants() {
    const label = $("stay").checked ? this.#label : null;
    return { count: this.#session.queries.length ? 0 : BATCH, label };
  }

  follow(changes) {
    if (changes.some(({ moved }) => moved)) this.#done = []; // its steps go by the old names
    const change = changes.find(({ query }) => this.#page?.rows.some((row) => row.query === query));
    if (!change) return;
    const [{ rows }, label] = [this.#page, change.renames.get(this.#page.label)];
    if (label === undefined) $("stay").checked = false;
    if ($("stay").checked) this.#session.drop(rows.map((row) => row.query).filter((query) => !mayJudge(query, label)));
    if (this.#drafts.step?.label === this.#label) this.#drafts.step = { ...this.#drafts.step, label };
    this.#label = label;
    const page = this.#pageOf(label, (query) => rows.some((row) => row.query === query) && mayJudge(query, label));
    this.#show(page.rows.length ? page : this.#nextPage());
  }

  refresh() {
    if (this.#session.news?.label_gone && $("stay").checked) {
      $("stay").checked = false;
      notify(`The stream no longer has the label “${this.#label}”.`);
      this.#session.drop([]);
    }
    const held = (row) => this.#session.queries.includes(row.query);
    if (!this.#page?.rows.every(held)) {
      const rows = this.#page?.rows.filter(held) ?? [];
      this.#show(rows.length ? { ...this.#page, rows } : this.#nextPage());
    }
    frame("label", this.#session, this.#done.length > 0, $("stay").checked ? ` for “${this.#label}”` : "");
    // With nothing left for this label, the way to the others must stay in sight.
    if ($("stay").checked) $("label").hidden = false;
  }

  enter() {
    if (document.activeElement === $("jump") && $("jump").value.trim()) this.#jump();
    else $("save").click();
  }

  save() {
    if (!this.#page || this.#showUnseen()) return;
    const { label, rows } = this.#page;
    const after = ({ query, ticked }) => new Map(query.judged).set(label, ticked);
    const wrong = rows.filter((row) => !row.skipped && fault(row.query.rules, after(row)));
    const ids = wrong.map(({ query }) => query.id).join(", ");
    const objection = this.#objection.to(ids, wrong.length ? after(wrong[0]) : new Map(), wrong[0]?.query.rules ?? []);
    if (objection) return notify(`${ids}: ${objection}`);
    if (this.#drafts.step?.label === label) this.#drafts.step = null;
    const said = ({ query, ticked, skipped }) => {
      const withdraw = query.own.has(label) ? label : null;
      const first = !query.revisited && !withdraw;
      this.#drafts.discard(query, label);
      if (!skipped) for (const each of [query.own, query.judged]) each.set(label, ticked);
      else if (withdraw) for (const each of [query.own, query.judged]) each.delete(label);
      query.implied = implied(query.rules, query.judged);
      return skipped ? { skip: true, keep: true, withdraw } : { labels: Object.fromEntries([[label, ticked]]), first, confirmed: wrong.some((row) => row.query === query) };
    };
    const answers = rows.map((row) => [row.query, said(row)]);
    notify("");
    this.#session.send(answers);
    this.#done = [...this.#done.slice(1 - UNDO_DEPTH), this.#page];
    const skipped = rows.filter((row) => row.skipped).map((row) => row.query);
    const finished = (query) => isWhole(query) || ($("stay").checked && !lacks(query, label));
    this.#session.drop([...skipped, ...this.#session.queries.filter(finished)]);
    this.#show(this.#nextPage());
    this.refresh();
  }

  none() {
    if (this.#showUnseen()) return;
    for (const row of this.#page.rows) row.ticked = false;
    this.save();
  }

  skip() {
    const focused = [...$("batch").children].find((card) => card.contains(document.activeElement));
    if (focused) focused.querySelector("button").click();
    else notify("Move to an instance with the arrow keys, then skip it.");
  }

  undo() {
    const page = this.#done.pop();
    if (!page) return;
    for (const { query } of page.rows) query.revisited = true;
    this.#session.putFirst(page.rows.map((row) => row.query));
    this.#show(page);
    this.refresh();
    notify(REVISITING);
  }

  digit(place) {
    const box = $("batch").children[place]?.querySelector("input");
    box?.focus();
    box?.click();
  }

  arrow(step) {
    moveFocus($("batch"), step);
  }

  // Digits still tick the batch.
  typeAhead(event) {
    const searches = this.#names().length > DIGITS && !digitOf(event);
    if (searches) this.search();
    return searches;
  }

  search() {
    $("jump").focus();
  }

  escape() {
    $("jump").value = "";
    main.focus();
  }

  // Of the batch, or else of the last one.
  #names() {
    const { queries } = this.#session;
    if (queries.length) this.#lastNames = [...new Set(queries.flatMap((query) => query.label_set))];
    return this.#lastNames;
  }

  #described(name) {
    return describedBy(this.#session.queries.find((query) => query.label_set.includes(name)), name);
  }

  // The first label, from the present one onwards, that some instance of the batch lacks.
  #nextPage() {
    const names = this.#names();
    const start = Math.max(0, names.indexOf(this.#label));
    const label = [...names.slice(start), ...names.slice(0, start)].find((name) =>
      this.#session.queries.some((query) => lacks(query, name)),
    );
    return label === undefined ? null : this.#pageOf(label, (query) => lacks(query, label));
  }

  #pageOf(label, belongs) {
    const guess = (query) => implied(query.rules, query.judged).get(label) ?? query.suggested.includes(label);
    const { step } = this.#drafts;
    const row = (query) => ({
      query,
      ticked: this.#drafts.of(query).get(label) ?? query.own.get(label) ?? guess(query),
      skipped: step?.label === label && step.skipped.some(same(query)),
    });
    return { label, rows: this.#session.queries.filter(belongs).map(row) };
  }

  #jump() {
    const label = matching(this.#names().map((name) => this.#described(name)), $("jump").value)[0]?.name;
    if (label === undefined) return notify("No label matches.");
    const page = this.#pageOf(label, (query) => mayJudge(query, label));
    if (page.rows.length) return this.#show(page);
    if (this.#page) return notify("Someone else has judged that label for this batch.");
    this.#ask(label);
    this.#session.sync();
  }

  #show(page) {
    this.#page = page;
    $("batch").replaceChildren(...(page?.rows ?? []).map((row, place) => this.#card(row, place)));
    this.#watch(page?.rows ?? []);
    if (page) this.#ask(page.label);
    else if (!$("stay").checked) this.#label = null;
  }

  #watch(rows) {
    const rowOf = new Map([...$("batch").querySelectorAll(".content")].map((text, place) => [text, rows[place]]));
    const note = (entries) => entries.forEach(({ target, isIntersecting }) => (rowOf.get(target).seen ||= isIntersecting));
    this.#sight?.disconnect();
    this.#sight = new IntersectionObserver(note, { rootMargin: `0px 0px -${$("actions").offsetHeight + LINE_PIXELS}px 0px` });
    for (const text of rowOf.keys()) this.#sight.observe(text);
  }

  // A save answers the whole batch, which may be longer than the screen.
  #showUnseen() {
    const place = this.#page.rows.findIndex((row) => !row.seen);
    if (place < 0) return false;
    $("batch").children[place].scrollIntoView({ block: "start" });
    notify("Not saved yet: look at these too, and then save.");
    present();
    return true;
  }

  #ask(label) {
    const names = this.#names();
    this.#label = label;
    $("label-name").textContent = label;
    $("label-description").textContent = this.#described(label).description;
    $("label-step").textContent = `Label ${names.indexOf(label) + 1} of ${names.length}`;
    $("jump-names").replaceChildren(...names.map((value) => el("option", { value })));
    this.escape();
    scrollTo(0, 0);
    present();
  }

  #keepDraft({ query, ticked }) {
    const { label, rows } = this.#page;
    const skipped = rows.filter((row) => row.skipped).map((row) => ticket(row.query));
    this.#drafts.tick(query, [[label, ticked]]);
    this.#drafts.step = { label, stay: $("stay").checked, skipped };
  }

  #card(row, place) {
    const skip = el("button", { class: "quiet", "aria-pressed": row.skipped }, "Skip");
    const box = checkbox(row.ticked, () => {
      row.ticked = box.checked;
      this.#keepDraft(row);
    });
    skip.addEventListener("click", () => {
      row.skipped = !row.skipped;
      skip.setAttribute("aria-pressed", row.skipped);
      this.#keepDraft(row);
      box.focus();
    });
    const digit = place < BATCH && el("kbd", { "aria-hidden": true }, place + 1);
    const top = el("div", { class: "heading" }, box, digit, heading(row.query), skip);
    return el("label", { class: "card option" }, top, content(row.query, this.#page.label));
  }
}
