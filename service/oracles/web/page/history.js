// The history view: a search of the past answers, a page at a time.

import { explain, request } from "./api.js";
import { $, button, checkbox, el, number } from "./dom.js";
import { onErasure } from "./erasures.js";
import { PastAnswer, who } from "./past-answer.js";

const TYPING_MS = 250;

// A select whose values are users' names, so no value can be set aside for "any".
class Choice {
  node = el("select");
  #any;
  #values = [];

  constructor(any) {
    this.#any = any;
    this.offer([]);
  }

  get value() {
    return this.#values[this.node.selectedIndex - 1] ?? null;
  }

  offer(values, spell = String) {
    const chosen = this.value;
    this.#values = chosen === null || values.includes(chosen) ? values : [...values, chosen];
    this.node.replaceChildren(...[this.#any, ...this.#values.map((each) => spell(each))].map((text) => el("option", {}, text)));
    this.node.selectedIndex = this.#values.indexOf(chosen) + 1;
  }
}

export class History {
  #session;
  #text = el("input", { id: "history-text", type: "search", maxlength: 500, autocomplete: "off" });
  #label = new Choice("Any label");
  #annotator = new Choice("Anyone");
  #disputed = checkbox(false, () => this.#turnTo([]));
  #disputes = el("span");
  #count = el("p", { id: "history-count", class: "muted", role: "status", tabindex: -1 });
  #list = el("div", { id: "history-rows" });
  #agreement = el("div");
  #newer = button("Newer", () => this.#turnTo(this.#starts.slice(0, -1), true));
  #older = button("Older", () => this.#turnTo([...this.#starts, this.#next], true));
  #starts = []; // where each page after the first begins, up to the one on show
  #next = null;
  #rows = new Map();
  #searches = 0;
  #stale = true;
  #busy = false;

  constructor(session) {
    this.#session = session;
    const field = (title, control) => el("label", {}, el("span", { class: "muted" }, title), control);
    const filters = el(
      "form",
      { id: "history-filters", class: "card", role: "search" },
      field("Words or id", this.#text),
      field("Label", this.#label.node),
      field("Annotator", this.#annotator.node),
      el("label", { class: "tick" }, this.#disputed, el("span", {}, "Only disagreements", this.#disputes)),
    );
    let typing;
    this.#text.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(() => this.#turnTo([]), TYPING_MS);
    });
    filters.addEventListener("submit", (event) => {
      event.preventDefault();
      clearTimeout(typing);
      this.#turnTo([]);
    });
    for (const { node } of [this.#label, this.#annotator]) node.addEventListener("change", () => this.#turnTo([]));
    $("history").append(
      el("h1", {}, "Past answers"),
      filters,
      el("details", { id: "agreement", class: "card" }, el("summary", {}, "Agreement by label"), this.#agreement),
      this.#count,
      this.#list,
      el("div", { class: "buttons" }, this.#newer, this.#older),
    );
    this.#newer.hidden = this.#older.hidden = true;
    onErasure(
      () => [...this.#rows.values()].map((row) => row.ticket),
      (isErased) => {
        this.#rows = new Map([...this.#rows].filter(([, row]) => !isErased(row.ticket)));
        for (const node of [...this.#list.children]) if (![...this.#rows.values()].some((row) => row.node === node)) node.remove();
        this.#stale = true;
      },
    );
  }

  search() {
    this.#text.focus();
  }

  escape() {
    this.#count.focus();
  }

  open() {
    this.#load();
  }

  // Called every second. The rows are brought up to date where they stand, so that none moves away.
  async refresh() {
    if ($("history").hidden || document.hidden || this.#busy) return;
    this.#busy = true;
    await (this.#stale ? this.#load() : this.#update());
    this.#busy = false;
  }

  async #turnTo(starts, toTop = false) {
    this.#starts = starts;
    await this.#load();
    if (toTop) this.#count.focus();
  }

  async #load() {
    const turn = ++this.#searches;
    const found = await request("history/search", {
      text: this.#text.value,
      label: this.#label.value,
      annotator: this.#annotator.value,
      disputed: this.#disputed.checked,
      before: this.#starts.at(-1) ?? null,
    }).catch((error) => ({ caveat: `Cannot search: ${explain(error)}` }));
    if (turn !== this.#searches) return;
    this.#stale = Boolean(found.caveat) || !found.annotators.length;
    if (found.caveat) return void (this.#count.textContent = found.caveat);
    if (!found.rows.length && this.#starts.length) return this.#turnTo(this.#starts.slice(0, -1));
    this.#label.offer(found.labels.map(({ name }) => name));
    this.#annotator.offer(found.annotators, who);
    this.#summarise(found);
    this.#count.textContent = found.total
      ? `${number(found.newer + 1)} to ${number(found.newer + found.rows.length)} of ${number(found.total)}, newest first`
      : found.annotators.length
        ? "No answer matches."
        : "Nothing has been answered yet.";
    this.#next = found.older;
    this.#newer.hidden = !this.#starts.length;
    this.#older.hidden = found.older === null;
    const made = ({ id }) => this.#rows.get(id) ?? new PastAnswer(this.#session, () => this.#recount());
    const rows = new Map(found.rows.map((row) => [row.id, made(row)]));
    const same = rows.size === this.#rows.size && [...rows.values()].every((row, at) => row.node === this.#list.children[at]);
    this.#rows = rows;
    for (const row of found.rows) rows.get(row.id).show(row, found);
    if (!same) this.#list.replaceChildren(...[...rows.values()].map((row) => row.node));
  }

  async #update() {
    const [turn, rows] = [this.#searches, this.#rows];
    const corrections = () => [...rows.values()].map((row) => row.corrections).join();
    const before = corrections();
    const found = await request("history/rows", { ids: [...rows.keys()] }).catch(() => null); // the session reports an outage
    if (!found || turn !== this.#searches || rows !== this.#rows || before !== corrections()) return;
    if (found.rows.length < rows.size) return this.#load();
    const changed = found.rows.filter((row) => rows.get(row.id).show(row, found));
    if (changed.length) await this.#recount();
  }

  #recount() {
    return request("history/search", {}).then((all) => all.caveat || this.#summarise(all), () => {});
  }

  #summarise({ disputes, agreement }) {
    this.#disputes.textContent = ` (${number(disputes)})`;
    const head = el("tr", {}, ["Label", "Agree", "Kappa", "Pairs"].map((title) => el("th", { scope: "col" }, title)));
    const rows = agreement
      .sort(([, one], [, other]) => one.agreement - other.agreement)
      .map(([name, { agreement: share, kappa, pairs }]) =>
        el(
          "tr",
          {},
          el("th", { scope: "row", dir: "auto" }, name),
          [`${Math.round(100 * share)}%`, kappa?.toFixed(2) ?? "–", number(pairs)].map((text) => el("td", {}, text)),
        ),
      );
    const note = rows.length
      ? "Over all pairs of answers to one instance, lowest first. Kappa is the agreement beyond chance."
      : "No instance has been judged by two annotators yet.";
    this.#agreement.replaceChildren(rows.length ? el("table", { class: "figures" }, head, rows) : "", el("p", { class: "muted" }, note));
  }
}
