// What the list of rows is narrowed by. The tab keeps it across a reload.

import { el, hasFile, number } from "./dom.js";
import { SOURCES, who } from "./row.js";
import { keep, recall } from "./storage.js";

const TYPING_MS = 250;
const HINT = 'All words must occur. Write "a phrase" in quotes, and -word to leave one out.';

// A select whose values may be users' names or null, and whose value may be set before it is offered.
class Choice {
  select = el("select");
  value = null;
  #options = [];

  constructor(name, title, onChange) {
    this.select.id = `filter-${name}`;
    this.node = el("div", {}, el("label", { class: "muted", for: this.select.id }, title), this.select);
    this.select.addEventListener("change", () => {
      [this.value] = this.#options[this.select.selectedIndex];
      onChange();
    });
  }

  // Of [value, text]. Returns whether the value is gone, so that the first has taken its place.
  offer(options) {
    const isGone = !options.some(([value]) => value === this.value);
    if (isGone) [[this.value]] = options;
    // In place, since a list that is open would close.
    options.forEach(([, text], at) => {
      const option = this.select.options[at] ?? this.select.appendChild(el("option"));
      if (option.text !== text) option.text = text;
    });
    this.select.length = options.length;
    this.#options = options;
    const index = options.findIndex(([value]) => value === this.value);
    if (this.select.selectedIndex !== index) this.select.selectedIndex = index;
    return isGone;
  }
}

export class Filters {
  #words = el("input", { id: "filter-words", type: "search", maxlength: 500, autocomplete: "off", dir: "auto", enterkeyhint: "search" });
  #choices;
  #sources = {};

  // `onChange` is told whether a search was asked for outright.
  constructor(onChange) {
    let typing;
    const changed = (isSubmitted) => {
      clearTimeout(typing);
      this.#arrange();
      keep("filters", [{ ...this.#chosen(), words: this.#words.value }]);
      onChange(isSubmitted);
    };
    const titles = { show: "Show", label: "Label", annotator: "Annotator", order: "Order" };
    const choice = ([name, title]) => [name, new Choice(name, title, () => changed(name === "show" && this.value.show === "waiting"))];
    this.#choices = Object.fromEntries(Object.entries(titles).map(choice));
    const words = el("div", { class: "words" }, el("label", { class: "muted", for: "filter-words" }, "Words or id"), this.#words);
    const choices = Object.values(this.#choices).map(({ node }) => node);
    this.node = el("form", { id: "filters", class: "card", role: "search" }, words, choices, el("p", { class: "muted" }, HINT));
    this.#words.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(changed, TYPING_MS, false);
    });
    this.node.addEventListener("submit", (event) => {
      event.preventDefault();
      changed(true);
    });
  }

  get value() {
    const shown = Object.entries(this.#chosen()).filter(([name]) => !this.#choices[name].node.hidden);
    return { ...Object.fromEntries(shown), words: this.#words.value };
  }

  // Once the stream is known.
  resume() {
    const [{ words = "", ...kept } = {}] = recall("filters");
    this.#words.value = words;
    for (const [name, value] of Object.entries({ show: hasFile() ? "all" : "answers", order: "wrong", ...kept })) this.#choices[name].value = value;
    this.#choices.order.offer([["wrong", "Likeliest wrong"], ["file", "As in the file"]]);
    this.#offerShow();
    this.#arrange();
  }

  focus() {
    this.#words.focus();
    this.#words.select();
  }

  // Returns whether a filter has had to go, as for a retired label.
  offer({ labels, annotators, disputes, sources = this.#sources }) {
    const { label, annotator } = this.#choices;
    this.#sources = sources;
    this.#offerShow(disputes);
    const people = new Set(annotator.value === null ? annotators : [...annotators, annotator.value]);
    annotator.offer([[null, "Anyone"], ...[...people].map((name) => [name, who(name)])]);
    return label.offer([[null, "Any label"], ...labels.map((each) => [each.number, each.name])]);
  }

  #chosen() {
    return Object.fromEntries(Object.entries(this.#choices).map(([name, { value }]) => [name, value]));
  }

  #offerShow(disputes) {
    const { show } = this.#choices;
    const isOffered = (name) => name in this.#sources || [show.value, "model", "answer"].includes(name);
    const sources = Object.entries(SOURCES).filter(([name]) => isOffered(name));
    const answers = [["answers", "Past answers"], ["disputed", `Disagreements${disputes === undefined ? "" : ` (${number(disputes)})`}`]];
    show.offer(hasFile() ? [["all", "All rows"], ...sources, ...answers] : [...answers, ["waiting", "Not answered yet"]]);
  }

  #arrange() {
    const { show, label, annotator, order } = this.#choices;
    const isAnswers = ["answers", "disputed"].includes(show.value);
    label.node.hidden = show.value === "waiting";
    annotator.node.hidden = !isAnswers;
    order.node.hidden = isAnswers || show.value === "waiting";
  }
}
