// Searching the waiting instances for words, and labelling what is found.

import { explain, request } from "./api.js";
import { content } from "./card.js";
import { $, counted, el, main, number } from "./dom.js";
import { onErasure } from "./erasures.js";
import { FoundForm } from "./found-form.js";
import { markTerms, termsOf } from "./found-words.js";
import { newLabelButton } from "./new-label.js";

const LABELS_MS = 2000; // between two looks at the stream's labels

// A long text scrolls within its card, so that the labels stay near.
function scrollToMark(body) {
  if (body.scrollHeight <= body.clientHeight) return;
  body.tabIndex = 0;
  body.scrollTop = (body.querySelector("mark")?.offsetTop ?? 0) - body.clientHeight / 3;
}

export class Search {
  #words = el("input", { id: "search-words", type: "search", maxlength: 200, required: "", autocomplete: "off", dir: "auto" });
  #status = el("p", { id: "search-status", role: "status" });
  #problem = el("p", { id: "search-problem", class: "problem", role: "alert" });
  #further = el("button", { id: "search-further", type: "button", hidden: "" }, "Search older instances");
  #list = el("div", { id: "found" });
  #form = new FoundForm((labels, confirmed) => this.#answer(labels, confirmed));
  #session;
  #last = null; // the search on show: { words, left, rows, matches }
  #items = [];
  #open = null;
  #searches = 0;
  #saving = false;
  #labels = { text: "", readAt: 0 };

  constructor(session) {
    this.#session = session;
    const form = el(
      "form",
      { class: "card", role: "search" },
      el("h1", {}, el("label", { for: "search-words" }, "Search the waiting instances")),
      el("div", { class: "buttons" }, this.#words, el("button", { class: "primary" }, "Search")),
      el("p", { class: "muted" }, 'All words must occur. Write "a phrase" in quotes, and -word to leave one out. Answers given here spend no budget.'),
      this.#status,
      this.#problem,
      el("div", { class: "buttons" }, this.#further, newLabelButton()),
    );
    $("search").append(form, this.#list);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#run({ words: this.#words.value, left: null, rows: 0, matches: 0 });
    });
    this.#further.addEventListener("click", () => this.#run(this.#last));
    onErasure(() => this.#items, (isErased) => this.#drop(this.#items.filter(isErased)));
    addEventListener("label-added", ({ detail }) => {
      if ($("search").hidden) return;
      this.#status.textContent = `Added the label “${detail}”.`;
      this.#readLabels().catch(() => {});
      this.#focus();
    });
  }

  open() {
    if (this.#last && this.#last.annotator !== this.#session.annotator) this.#clear();
    this.#focus();
  }

  refresh() {
    if (this.#open && Date.now() - this.#labels.readAt > LABELS_MS) this.#readLabels().catch(() => {});
  }

  search() {
    this.#words.focus();
    this.#words.select();
  }

  // It also keeps the browser from clearing the words.
  escape() {
    if (document.activeElement === this.#words) main.focus();
  }

  #focus() {
    if (this.#open) this.#form.focus();
    else this.search();
  }

  #clear() {
    [this.#last, this.#items, this.#open] = [null, [], null];
    for (const node of [this.#list, this.#status, this.#problem]) node.replaceChildren();
    this.#further.hidden = true;
  }

  #drop(erased) {
    if (erased.includes(this.#open)) this.#show(null);
    for (const { node } of erased) node.remove();
    this.#items = this.#items.filter((item) => !erased.includes(item));
    this.#last.matches -= erased.length;
    this.#tell([`${counted(erased.length, "result was", "results were")} erased.`]);
  }

  async #readLabels() {
    this.#labels.readAt = Date.now();
    const set = await request("labels");
    const text = JSON.stringify(set);
    if (text !== this.#labels.text) this.#form.offer(set);
    this.#labels.text = text;
  }

  async #run({ words, left, rows, matches }) {
    const own = ++this.#searches;
    this.#status.textContent = "Searching…";
    this.#problem.textContent = "";
    let reply;
    try {
      [reply] = await Promise.all([request("search", { words, left }), this.#readLabels()]);
    } catch (error) {
      if (own !== this.#searches) return;
      this.#status.textContent = "";
      this.#problem.textContent = `Cannot search: ${explain(error)}`;
      return;
    }
    if (own !== this.#searches) return;
    const unsaved = new Map(this.#items.filter((item) => !item.saved).map((item) => [item.id + item.digest, item.ticked]));
    if (!left) this.#clear();
    const listed = new Set(this.#items.map((item) => item.id));
    const fresh = reply.found.filter(({ id }) => !listed.has(id)).map((found) => this.#item(found, termsOf(words), unsaved.get(found.id + found.digest)));
    this.#items.push(...fresh);
    this.#list.append(...fresh.map((item) => item.node));
    fresh.forEach((item) => scrollToMark(item.node.querySelector(".content")));
    const { annotator } = this.#session;
    this.#last = { words, annotator, left: reply.left, rows: rows + reply.rows, matches: matches + reply.matches };
    this.#tell(reply.caveats);
    const isRetyping = !left && this.#words.value !== words;
    if (fresh.length && !isRetyping) this.#show(fresh[0]);
  }

  #tell(caveats) {
    const { left, rows, matches } = this.#last;
    const found = matches ? counted(matches, "waiting instance matches", "waiting instances match") : "No waiting instance matches";
    const scope = left.length ? `only part of the stream: ${counted(rows, "instance")}, newest first` : `all ${number(rows)} that the stream holds`;
    const rest = matches > this.#items.length ? ` ${number(this.#items.length)} are shown: label them and search again, or add a word.` : "";
    this.#status.textContent = `${found}. Searched ${scope}.${rest}`;
    this.#problem.textContent = caveats.join(" ");
    this.#further.hidden = !left.length;
  }

  #item(found, terms, ticked = []) {
    const [body, state, opener] = [content(found), el("span", { class: "state", dir: "auto" }), el("button", { class: "opener" }, "Label")];
    for (const node of body.querySelectorAll(".text, :scope > .fields dd")) markTerms(node, terms);
    const heading = el("div", { class: "heading" }, el("span", { class: "id", title: found.id }, found.id), state, opener);
    const { id, round, digest, queued } = found;
    if (queued) state.textContent = "In the queue";
    const item = { id, round, digest, queued, ticked, saved: false, state, opener, node: el("article", { class: "card" }, el("div", {}, heading, body)) };
    opener.addEventListener("click", () => this.#show(item));
    return item;
  }

  // With no item, it only closes the one that is open.
  #show(item) {
    if (this.#open) this.#open.opener.hidden = false;
    this.#open = item;
    if (!item) return this.#form.node.remove();
    item.opener.hidden = true;
    item.node.append(this.#form.node);
    this.#form.show(item);
    if ($("search").hidden) return;
    this.#form.focus();
    item.node.scrollIntoView({ block: "nearest" });
  }

  async #answer(labels, confirmed = false) {
    if (this.#saving) return;
    const item = this.#open;
    this.#saving = true;
    let reply;
    try {
      reply = await request("examples", { annotator: this.#session.annotator, id: item.id, digest: item.digest, labels, confirmed });
    } catch (error) {
      item.state.textContent = item.saved ? "Change not saved" : "Not saved";
      if (item === this.#open) this.#form.complain(`Not saved: ${explain(error)}`);
      return;
    } finally {
      this.#saving = false;
    }
    item.ticked = Object.keys(labels ?? {}).filter((name) => labels[name]);
    item.saved = labels !== null;
    const overruled = reply.overruled ? `. Others' answers prevail on ${reply.overruled.join(", ")}; settle it in History.` : "";
    const saved = `${item.queued ? "Saved" : "Saved as unasked"}: ${item.ticked.join(", ") || "none applies"}${overruled}`;
    item.state.textContent = item.saved ? saved : "Withdrawn";
    item.opener.textContent = item.saved ? "Change" : "Label";
    if (item !== this.#open) return;
    const next = item.saved && this.#items.slice(this.#items.indexOf(item)).find((each) => !each.saved);
    this.#show(next || null);
    if (!next) item.opener.focus();
  }
}
