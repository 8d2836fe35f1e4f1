// The one list of rows: a file's with their labels, past answers, and a stream's waiting instances.

import { explain, pause, request } from "./api.js";
import { $, button, counted, el, number, replaceIfOther } from "./dom.js";
import { downloads } from "./download.js";
import { onErasure } from "./erasures.js";
import { Filters } from "./filters.js";
import { termsOf } from "./found-words.js";
import { newLabelButton } from "./new-label.js";
import { Row } from "./row.js";

const EVERY_MS = 1000;
const REST = 5; // times as long as the last look took, so that a long list cannot slow the answers
const ORDERS = { wrong: "likeliest wrong first", file: "in the file's order" };

export class Results {
  #session;
  #filters = new Filters((isSubmitted) => this.#ask(isSubmitted));
  #count = el("p", { id: "count", class: "muted", role: "status", tabindex: -1 });
  #problem = el("p", { id: "list-problem", class: "problem", role: "alert" });
  #changed = button("The list has changed. Show it anew", () => this.#turnTo(this.#starts, true), { id: "changed", hidden: "" });
  #list = el("div", { id: "rows" });
  #agreement = el("div");
  #back = button("Previous", () => this.#turnTo(this.#starts.slice(0, -1), true), { hidden: "" });
  #on = button("Next", () => this.#turnTo([...this.#starts, this.#next], true), { hidden: "" });
  #further = button("Search older instances", () => this.#search(this.#searched), { id: "further", hidden: "" });
  #starts = []; // where each page after the first begins, up to the one on show
  #next = null;
  #searched = null; // among the waiting: { words, left, rows, matches }
  #rows = new Map();
  #turn = 0; // a reply to an earlier one is out of date
  #isDue = true; // the list on show is not the one that was asked for
  #annotator = null;

  constructor(session) {
    this.#session = session;
    $("results").append(
      el("div", { class: "title" }, el("h1", {}, "Results"), el("div", { class: "buttons" }, downloads(), newLabelButton())),
      this.#filters.node,
      el("details", { id: "agreement", class: "card", hidden: "" }, el("summary", {}, "How often annotators agree"), this.#agreement),
      this.#count,
      this.#problem,
      this.#changed,
      this.#list,
      el("div", { class: "buttons" }, this.#back, this.#on, this.#further),
    );
    onErasure(
      () => [...this.#rows.values()].map((row) => row.ticket),
      (isErased) => {
        const kept = [...this.#rows.values()].filter((row) => !isErased(row.ticket));
        if (this.#searched) this.#searched.matches -= this.#rows.size - kept.length;
        this.#place(kept);
        if (this.#searched) this.#tellOfSearch();
      },
    );
    addEventListener("label-added", () => $("results").hidden || this.#load().then(() => this.#editing()?.focus()));
    this.#follow();
  }

  open() {
    if (this.#annotator === this.#session.annotator) return void this.#load();
    this.#annotator = this.#session.annotator;
    this.#place([]);
    this.#filters.resume();
    this.#ask(true);
  }

  refresh() {}

  search() {
    this.#filters.focus();
  }

  // It also keeps the browser from clearing the words.
  escape() {
    this.#count.focus();
  }

  async #follow() {
    for (let took = 0; ; ) {
      await pause(Math.max(EVERY_MS, REST * took));
      const start = Date.now();
      if (!$("results").hidden && !document.hidden) await this.#load();
      took = Math.min(Date.now() - start, 2 * EVERY_MS);
    }
  }

  // Reading a topic takes seconds, so the waiting are searched only once the words are submitted.
  async #ask(isSubmitted) {
    const { show, words } = this.#filters.value;
    if (show !== "waiting") {
      this.#searched = null;
      this.#further.hidden = true;
      await this.#turnTo([]);
      if (isSubmitted && words && this.#filters.value.words === words) this.#openFirst([...this.#rows.values()].slice(0, 1));
    } else if (isSubmitted && words.trim()) {
      await this.#search({ words, left: null, rows: 0, matches: 0 });
    } else if (!this.#searched) {
      this.#turn += 1;
      this.#place([]);
      this.#back.hidden = this.#on.hidden = this.#changed.hidden = true;
      this.#count.textContent = "Type some words and press Enter, to search the instances that have no answer.";
    }
  }

  async #turnTo(starts, toTop = false) {
    [this.#starts, this.#isDue] = [starts, true];
    await this.#load();
    if (toTop) this.#count.focus();
  }

  async #load() {
    const turn = ++this.#turn;
    const filter = this.#filters.value;
    const asked = { ...filter, after: this.#starts.at(-1) ?? null, shown: [...this.#rows.keys()] };
    const found = await request("rows", asked).catch((error) => ({ caveat: `This list may be out of date: ${explain(error)}` }));
    if (turn !== this.#turn) return;
    this.#problem.textContent = found.caveat ?? found.unfinished ?? (filter.show === "waiting" ? this.#searched?.caveats : null) ?? "";
    if (found.caveat) return;
    if (this.#filters.offer(found)) return this.#turnTo([]);
    this.#showAgreement(found.agreement);
    const now = new Map(found.rows.map((row) => [row.id, row]));
    for (const [id, row] of this.#rows) if (now.has(id) || filter.show === "waiting") row.show(now.get(id), found);
    if (filter.show === "waiting") return;
    if (!found.ids.length && this.#starts.length) return this.#turnTo(this.#starts.slice(0, -1));
    // A row that someone is at work on must not move away.
    const isHeld = !this.#isDue && (this.#editing() || this.#list.contains(document.activeElement) || this.#list.getBoundingClientRect().top < 0);
    const ids = (isHeld ? [...this.#rows.keys()] : found.ids).filter((id) => now.has(id));
    const terms = termsOf(filter.words);
    this.#place(ids.map((id) => this.#rowFor(now.get(id), terms).show(now.get(id), found)));
    this.#isDue = false;
    this.#changed.hidden = String(ids) === String(found.ids);
    if (this.#changed.hidden) this.#tell(found, filter);
  }

  #tell({ ids, total, before, next, annotators }, { show, order }) {
    const isAnswers = ["answers", "disputed"].includes(show);
    const none = isAnswers && !annotators.length ? "Nothing has been answered yet." : "No row matches.";
    const text = total ? `${number(before + 1)} to ${number(before + ids.length)} of ${number(total)}, ${isAnswers ? "latest answer first" : ORDERS[order]}` : none;
    replaceIfOther(this.#count, text);
    this.#next = next;
    this.#back.hidden = !this.#starts.length;
    this.#on.hidden = !next;
  }

  async #search({ words, left, rows, matches }) {
    const search = (this.#searched = { words, left, rows, matches });
    this.#back.hidden = this.#on.hidden = this.#changed.hidden = true;
    this.#count.textContent = "Searching…";
    const reply = await request("search", { words, left }).catch((error) => ({ error }));
    if (search !== this.#searched) return;
    if (!left) this.#place([]);
    if (reply.error) {
      this.#count.textContent = "";
      return void (this.#problem.textContent = search.caveats = `Cannot search: ${explain(reply.error)}`);
    }
    const fresh = reply.found.filter(({ id }) => !this.#rows.has(id)).map((found) => this.#rowFor(found, termsOf(words)).show(found, reply));
    this.#turn += 1;
    this.#place([...this.#rows.values(), ...fresh]);
    Object.assign(search, { left: reply.left, rows: rows + reply.rows, matches: matches + reply.matches, caveats: reply.caveats.join(" ") });
    this.#tellOfSearch();
    if (left || this.#filters.value.words === words) this.#openFirst(fresh);
  }

  #tellOfSearch() {
    const { left, rows, matches, caveats = "" } = this.#searched;
    const found = matches ? counted(matches, "waiting instance matches", "waiting instances match") : "No waiting instance matches";
    const scope = left?.length ? `only part of the stream: ${counted(rows, "instance")}, newest first` : `all ${number(rows)} that the stream holds`;
    const rest = matches > this.#rows.size ? ` ${number(this.#rows.size)} are shown: label them and search again, or add a word.` : "";
    this.#count.textContent = `${found}. Searched ${scope}, at ${new Date().toLocaleTimeString("en", { timeStyle: "short" })}.${rest}`;
    this.#problem.textContent = caveats;
    this.#further.hidden = !left?.length;
  }

  #rowFor({ id }, terms) {
    const row = this.#rows.get(id) ?? new Row(this.#session, () => this.#load(), () => this.#openAfter(row));
    row.terms = terms;
    return row;
  }

  // Rows that stay are not taken out of the page, or they would lose the focus.
  #place(rows) {
    this.#rows = new Map(rows.map((row) => [row.ticket.id, row]));
    for (const node of [...this.#list.children]) if (!rows.some((row) => row.node === node)) node.remove();
    rows.forEach((row, at) => {
      if (this.#list.children[at] === row.node) return;
      this.#list.insertBefore(row.node, this.#list.children[at] ?? null);
      row.scrollToMark();
    });
  }

  #editing() {
    return [...this.#rows.values()].find((row) => row.isOpen);
  }

  #openFirst(rows) {
    if (!$("results").hidden) rows.find((row) => !row.isAnswered)?.edit();
  }

  #openAfter(row) {
    const rows = [...this.#rows.values()];
    if (rows.includes(row)) this.#openFirst(rows.slice(rows.indexOf(row) + 1));
  }

  #showAgreement(agreement) {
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
    const note = "Over all pairs of answers to one row, without corrections, lowest first. Kappa is the agreement beyond chance.";
    $("agreement").hidden = !rows.length;
    replaceIfOther(this.#agreement, el("table", { class: "figures" }, head, rows), el("p", { class: "muted" }, note));
  }
}
