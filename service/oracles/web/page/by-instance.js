// Instance-wise annotation: all labels of one instance at a time.

import { isLeaving } from "./api.js";
import { content, heading, picture } from "./card.js";
import { describedBy } from "./descriptions.js";
import { $, el, main, notify } from "./dom.js";
import { Drafts } from "./drafts.js";
import { onErasure } from "./erasures.js";
import { frame, UNDO_DEPTH } from "./frame.js";
import { present, unseen } from "./glance.js";
import { newLabelButton } from "./new-label.js";
import { Picker } from "./picker.js";
import { fault, isSingle, nothingTicked, Objection } from "./rules.js";

const HELD = 2; // the one on show, and the next
const SCROLL_PIXELS = 80;
const REVISITING = "Your earlier answer stands until you save another. Skip withdraws it.";
const HAS_MOUSE = matchMedia("(pointer: fine)").matches; // a phone's keyboard would cover the text

const startingTicks = (query, draft) =>
  query.label_set.filter(
    (name) => draft.get(name) ?? query.ticked?.includes(name) ?? query.judged.get(name) ?? query.suggested.includes(name),
  );

const labelsOf = (query) =>
  query.label_set.map((name) => ({
    ...describedBy(query, name),
    hint: query.suggested.includes(name) && "suggested",
    weight: query.probabilities.get(name),
  }));

export class ByInstance {
  #picker = new Picker(() => this.#drafts.tick(this.#current, this.#picker.judged), { isReady: () => !unseen(), save: () => this.save() });
  #objection = new Objection();
  #session;
  #drafts;
  #current = null;
  #done = [];

  constructor(session) {
    this.#session = session;
    this.#drafts = new Drafts(session);
    this.#picker.node.id = "labels";
    $("picker").append(this.#picker.node, newLabelButton());
    // No lease brings back a query that was answered, so its new ticks would be out of reach.
    addEventListener("beforeunload", (event) => {
      if (!isLeaving && this.#current?.revisited && this.#drafts.of(this.#current).size) event.preventDefault();
    });
    onErasure(
      () => [this.#current ?? [], this.#done].flat(),
      (isErased) => {
        this.#done = this.#done.filter((query) => !isErased(query));
        if ($("instance").hidden) this.#clear(); // on show, the session takes it away
        session.sync();
      },
    );
  }

  get picker() {
    return $("instance").hidden ? null : this.#picker;
  }

  get shown() {
    return this.#current && !$("instance").hidden ? [this.#current] : [];
  }

  forget() {
    this.#clear();
    this.#done = [];
  }

  #clear() {
    this.#current = undefined;
    $("query").replaceChildren();
  }

  wants() {
    return { count: Math.max(0, HELD - this.#session.queries.length) };
  }

  refresh() {
    const [query] = this.#session.queries;
    frame("instance", this.#session, this.#done.length > 0);
    this.#session.queries.forEach(picture);
    if (query === this.#current) return;
    this.#current = query;
    if (!query) return $("query").replaceChildren();
    const note = query.revisited && el("p", { class: "revisiting" }, REVISITING);
    $("query").replaceChildren(el("div", { class: "heading" }, heading(query)), note || "", content(query));
    $("picker").querySelector("h2").textContent = isSingle(query.rules) ? "Which label applies?" : "Which labels apply?";
    this.#picker.start(startingTicks(query, this.#drafts.of(query)), labelsOf(query), query.rules);
    if (this.#picker.searchable && HAS_MOUSE) this.#picker.search({ preventScroll: true });
    else main.focus({ preventScroll: true });
    scrollTo(0, 0);
    present();
  }

  follow(changes) {
    if (changes.some(({ query }) => query === this.#current)) this.#current = undefined; // so that it is drawn again
  }

  enter() {
    $("save").click();
  }

  // Returns whether the text had further to go.
  scroll(step) {
    const text = $("query").querySelector(".content");
    const before = text?.scrollTop;
    text?.scrollBy(0, step * SCROLL_PIXELS);
    return before !== text?.scrollTop;
  }

  save() {
    const query = this.#current;
    // Choosing a single label is the whole answer.
    if (!this.#picker.settle() || query !== this.#current) return;
    const labels = this.#picker.ticked;
    if (labels.length) this.#answer({ labels });
    else notify(nothingTicked(this.#current.rules));
  }

  none() {
    this.#answer({ labels: [] });
  }

  skip() {
    this.#answer({ skip: true });
  }

  undo() {
    this.#session.putFirst(this.#done.splice(-1));
    this.refresh();
  }

  search() {
    this.#picker.search();
  }

  escape() {
    main.focus();
  }

  #answer(said) {
    const query = this.#current;
    const judged = new Map(said.skip ? [] : query.label_set.map((name) => [name, said.labels.includes(name)]));
    const objection = this.#objection.to(query.id, judged, query.rules);
    if (objection) return notify(objection);
    const again = { ...query, revisited: true, ticked: said.labels ?? this.#picker.ticked };
    this.#done = [...this.#done.slice(1 - UNDO_DEPTH), again];
    notify("");
    this.#drafts.discard(query);
    this.#session.send([[query, { ...said, confirmed: Boolean(fault(query.rules, judged)) }]]);
    this.#session.drop([query]);
    this.refresh();
  }
}
