// The form in which the labels of one found instance are ticked.

import { described } from "./descriptions.js";
import { button, el } from "./dom.js";
import { allowAGlance, once, unseen } from "./glance.js";
import { sendKeysTo } from "./keys.js";
import { Picker } from "./picker.js";
import { fault, isSingle, nothingTicked, Objection } from "./rules.js";

export class FoundForm {
  picker = new Picker(() => this.#keepTicks());
  #problem = el("p", { class: "problem", role: "alert" });
  #none = button("None applies", once(() => this.#answer([])));
  #withdraw = button("Withdraw", once(() => this.#onAnswer(null)));
  #objection = new Objection();
  #rules = [];
  #item = null;
  #onAnswer;

  // `onAnswer` gets an object of true and false, or null to withdraw, and whether a broken rule is meant.
  constructor(onAnswer) {
    this.#onAnswer = onAnswer;
    const save = button("Save", once(() => this.enter()), { class: "primary" });
    const buttons = el("div", { class: "buttons" }, save, this.#none, this.#withdraw);
    this.node = el("div", { id: "found-ticks", tabindex: -1 }, this.picker.node, this.#problem, buttons);
    sendKeysTo(this);
  }

  show(item) {
    this.#item = item;
    allowAGlance();
    this.#withdraw.hidden = !item.saved;
    this.complain("");
    this.picker.start(item.ticked);
  }

  offer({ labels, rules }) {
    this.#rules = rules;
    this.#none.hidden = isSingle(rules);
    this.picker.offer(labels.map(described), rules);
  }

  focus() {
    this.node.focus({ preventScroll: true });
  }

  complain(text) {
    this.#problem.textContent = text;
  }

  enter() {
    if (this.picker.ticked.length) this.#answer(this.picker.ticked);
    else this.complain(nothingTicked(this.#rules));
  }

  // On the item, so that they outlast a look at another.
  #keepTicks() {
    this.#item.ticked = this.picker.ticked;
    this.complain("");
  }

  #answer(ticked) {
    if (unseen()) return;
    const judged = new Map([...this.picker.judged.keys()].map((name) => [name, ticked.includes(name)]));
    const objection = this.#objection.to(this.#item.id, judged, this.#rules);
    if (!objection) return this.#onAnswer(Object.fromEntries(judged), Boolean(fault(this.#rules, judged)));
    allowAGlance();
    this.complain(objection);
  }
}
