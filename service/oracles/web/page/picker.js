// Ticking one instance's labels under the rules, with type-ahead where digits do not reach.

import { button, checkbox, el, moveFocus, number } from "./dom.js";
import { DIGITS } from "./keys.js";
import { isSingle, toggled } from "./rules.js";
import { matching } from "./typing.js";

const MOST_SHOWN = 60;
const IS_NARROW = matchMedia("(max-width: 760px)");

export class Picker {
  #find = el("input", { class: "find", placeholder: "Type to find a label", "aria-label": "Find a label", autocomplete: "off", spellcheck: false });
  #chips = el("div", { class: "chips", role: "group", "aria-label": "Ticked labels", "aria-live": "polite" });
  #clear = button("Untick all", () => this.#untickAll(), { class: "quiet" });
  #finder = el("div", { class: "finder" }, this.#find, el("div", { class: "ticked" }, this.#chips, this.#clear));
  #rows = el("div", { class: "options", role: "group", "aria-label": "Labels" });
  #more = el("p", { class: "more muted" });
  node = el("div", { class: "picker", tabindex: -1 }, this.#finder, this.#rows, this.#more);
  #onChange;
  #answering;
  #labels = [];
  #rules = [];
  #ticked = new Set();
  #ordered = [];
  #shown = [];
  #cursor = 0;
  #hasMoved = false; // the cursor, since the last letter

  // With `answering`, choosing a single label is the whole answer. It has the methods `isReady` and `save`.
  constructor(onChange, answering) {
    [this.#onChange, this.#answering] = [onChange, answering];
    this.#find.addEventListener("input", () => {
      this.#list();
      if (IS_NARROW.matches) this.node.scrollIntoView({ block: "start" }); // or the footer would hide the matches
    });
  }

  // From each label's name to whether it is ticked, in the order in which they were offered.
  get judged() {
    return new Map(this.#labels.map(({ name }) => [name, this.#ticked.has(name)]));
  }

  get ticked() {
    return this.#labels.map(({ name }) => name).filter((name) => this.#ticked.has(name));
  }

  get searchable() {
    return this.#labels.length > DIGITS;
  }

  // What the keys do just now, as keys.js names them.
  get keys() {
    const always = { digit: (place) => this.#toggle(this.#shown[place]), typeAhead: () => this.searchable && this.search() };
    if (!this.#searching) return { ...always, choose: this.#numbered && always.digit, arrow: (step) => moveFocus(this.#rows, step) };
    // A space may be part of a name, until the arrows have chosen a match.
    const space = this.#hasMoved && (() => this.#takeMatch());
    return { ...always, space, arrow: (step) => this.#moveCursor(step), enter: () => this.#takeMatch(), escape: () => this.#clearSearch() };
  }

  // `labels` are [{ name, description, hint, weight }], of which the last two may be missing. The ticks stay.
  offer(labels, rules) {
    const hadFocus = this.#rows.contains(document.activeElement);
    [this.#labels, this.#rules] = [labels, rules];
    // A short list keeps its order, so that fingers can learn it.
    const standing = ({ name, weight = 0 }) => (this.searchable ? this.#ticked.has(name) + weight : 0);
    this.#ordered = [...labels].sort((a, b) => standing(b) - standing(a));
    this.#finder.hidden = !this.searchable;
    this.node.classList.toggle("single", isSingle(rules));
    if (!this.searchable) this.#find.value = "";
    this.#list();
    if (hadFocus) this.node.focus({ preventScroll: true });
  }

  // For another instance.
  start(ticked, labels = this.#labels, rules = this.#rules) {
    this.#ticked = new Set(ticked);
    this.#find.value = "";
    this.offer(labels, rules);
  }

  // Before a save: ticks the highlighted match. Returns false if what is typed matches nothing.
  settle() {
    if (this.#searching && this.#shown.length) this.#takeMatch();
    else if (this.#searching) return !this.search();
    return true;
  }

  // Returns true, for type-ahead.
  search(options) {
    this.#find.focus(options);
    return true;
  }

  get #searching() {
    return this.#find.value.trim() !== "";
  }

  // Whether digits choose from the top of a long list too, as they can where no name begins with one.
  get #numbered() {
    const isLong = this.searchable && !this.#searching;
    return isLong && isSingle(this.#rules) && !this.#labels.some(({ name }) => /^\d/.test(name));
  }

  #clearSearch() {
    this.#find.value = "";
    this.#list();
  }

  // Whoever types a label wants it, even if it is ticked already.
  #takeMatch() {
    const match = this.#shown[this.#cursor];
    if (this.#ticked.has(match?.name) && !isSingle(this.#rules)) this.#clearSearch();
    else this.#toggle(match);
  }

  #untickAll() {
    this.#ticked.clear();
    this.#onChange();
    this.node.focus({ preventScroll: true });
    this.#mark();
  }

  #moveCursor(step) {
    this.#hasMoved = true;
    this.#cursor = Math.max(0, Math.min(this.#cursor + step, this.#shown.length - 1));
    this.#mark();
    this.#rows.children[this.#cursor]?.scrollIntoView({ block: "nearest" });
  }

  #toggle(label) {
    if (!label) return;
    const single = isSingle(this.#rules);
    const answering = single && this.#answering;
    if (answering && !answering.isReady()) return this.#mark();
    this.#ticked = single ? new Set([label.name]) : toggled(this.#rules, this.#ticked, label.name);
    this.#onChange();
    if (answering && this.#searching) this.#clearSearch();
    if (answering) return answering.save();
    if (!this.#searching) return this.#mark();
    this.#clearSearch();
    this.search();
  }

  #list() {
    const matches = this.#searching ? matching(this.#ordered, this.#find.value) : this.#ordered;
    const hidden = matches.length - MOST_SHOWN;
    this.#shown = matches.slice(0, MOST_SHOWN);
    [this.#cursor, this.#hasMoved] = [0, false];
    const keyed = !this.searchable || this.#numbered ? DIGITS : 0;
    this.#rows.replaceChildren(...this.#shown.map((label, place) => this.#row(label, place < keyed && place + 1)));
    this.#rows.scrollTop = 0;
    this.#more.textContent = hidden > 0 ? `${number(hidden)} more: type to find them.` : matches.length ? "" : "No label matches.";
    this.#mark();
  }

  #row(label, key) {
    const hint = label.hint && el("span", { class: "hint" }, ` ${label.hint}`);
    return el(
      "label",
      { class: "option" },
      checkbox(false, () => this.#toggle(label)),
      el("span", {}, el("b", { dir: "auto" }, label.name), hint, el("small", { dir: "auto" }, label.description)),
      key && el("kbd", { "aria-hidden": true }, key),
    );
  }

  #mark() {
    [...this.#rows.children].forEach((row, place) => {
      row.firstChild.checked = this.#ticked.has(this.#shown[place].name);
      row.classList.toggle("cursor", this.#searching && place === this.#cursor);
    });
    const offered = this.judged;
    this.#chips.replaceChildren(...[...this.#ticked].filter((name) => offered.has(name)).map((name) => this.#chip(name)));
    this.#clear.hidden = !this.#chips.children.length;
  }

  #chip(name) {
    const untick = () => {
      this.node.focus({ preventScroll: true }); // the chip goes, and the keys must still come here
      this.#toggle({ name });
    };
    return button(name, untick, { class: "chip", title: "Untick" });
  }
}
