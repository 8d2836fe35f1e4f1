// The form in which a listed row is labelled or corrected.

import { explain } from "./api.js";
import { described } from "./descriptions.js";
import { button, el } from "./dom.js";
import { allowAGlance, once, unseen } from "./glance.js";
import { sendKeysTo } from "./keys.js";
import { Picker } from "./picker.js";
import { fault, isSingle, nothingTicked, Objection } from "./rules.js";

const OWN = "This is saved under your name, and spends no budget.";
const OVERRULING = "This is saved under your name, and overrules the other answers.";

export class RowForm {
  picker = new Picker(() => this.#ticked());
  #note = el("p", { class: "muted" });
  #problem = el("p", { class: "problem", role: "alert" });
  #none = button("None applies", once(() => this.#answer([])));
  #withdraw = button("Withdraw", once(() => this.#send(null)));
  #objection = new Objection();
  #labelSet;
  #state;
  #actions;
  #saving = false;

  // `save` gets an object of true and false, or null to withdraw, and whether a broken rule is meant.
  constructor(labelSet, { ticked, ...state }, actions) {
    [this.#labelSet, this.#state, this.#actions, this.escape] = [labelSet, state, actions, actions.close];
    const save = button("Save", once(() => this.enter()), { class: "primary" });
    const buttons = el("div", { class: "buttons" }, save, this.#none, this.#withdraw, button("Cancel", actions.close));
    this.node = el("div", { class: "editor", tabindex: -1 }, this.picker.node, this.#note, this.#problem, buttons);
    this.picker.start(ticked, this.#labels(), labelSet.rules);
    this.offer(labelSet);
    sendKeysTo(this);
    allowAGlance();
  }

  focus() {
    this.node.focus({ preventScroll: true });
  }

  offer(labelSet, isOwn = this.#state.isOwn) {
    this.#state.isOwn = isOwn;
    this.#note.textContent = isOwn ? OWN : OVERRULING;
    this.#withdraw.hidden = !(isOwn && this.#state.canWithdraw);
    this.#none.hidden = isSingle(labelSet.rules);
    if (JSON.stringify(labelSet) === JSON.stringify(this.#labelSet)) return;
    const numbers = this.#labelSet.labels.filter(({ name }) => this.picker.ticked.includes(name)).map(({ number }) => number);
    this.#labelSet = labelSet;
    this.picker.start(labelSet.labels.filter(({ number }) => numbers.includes(number)).map(({ name }) => name), this.#labels(), labelSet.rules);
    this.#complain("The labels have changed. Check the ticks.");
  }

  enter() {
    if (!this.picker.settle()) return;
    if (this.picker.ticked.length) this.#answer(this.picker.ticked);
    else this.#complain(nothingTicked(this.#labelSet.rules));
  }

  // A correction overrules, so unlike an answer it may never break a rule.
  #answer(ticked) {
    if (unseen()) return;
    const { labels, rules } = this.#labelSet;
    const judged = new Map(labels.map(({ name }) => [name, ticked.includes(name)]));
    const objection = this.#state.isOwn ? this.#objection.to("", judged, rules) : fault(rules, judged);
    if (!objection) return this.#send(Object.fromEntries(judged), Boolean(fault(rules, judged)));
    allowAGlance();
    this.#complain(objection);
  }

  async #send(labels, confirmed = false) {
    if (this.#saving) return;
    this.#saving = true;
    await this.#actions.save(labels, confirmed).catch((error) => {
      // After an outage, the oracle may still deliver it.
      this.#complain(`${error.status === 422 ? "Not saved" : "Not confirmed"}: ${explain(error)}`);
    });
    this.#saving = false;
  }

  #ticked() {
    this.#actions.keep(this.picker.judged);
    this.#complain("");
  }

  #labels() {
    const mark = ({ name }) => this.#state.disputed.includes(name) && { hint: "disputed", weight: 1 };
    return this.#labelSet.labels.map((label) => ({ ...described(label), ...mark(label) }));
  }

  #complain(text) {
    this.#problem.textContent = text;
  }
}
