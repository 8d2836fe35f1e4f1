// The queries that this page holds on lease, kept in step with the stream.

import { explain, request } from "./api.js";
import { $, notify, number, replaceIfOther } from "./dom.js";
import { showWork } from "./ending.js";
import { onErasure } from "./erasures.js";
import { noteLoss } from "./glance.js";
import { Outbox } from "./outbox.js";
import { same, ticket, unpacked, update } from "./query.js";
import { followSuggestions, freshened } from "./suggestions.js";

const TICK_MS = 1000;
const RENEW_MS = 5000;

const whyLost = (query) =>
  query.sent ? "What you saved stands. The remaining labels are with someone else." : "That one has been answered, or has gone to someone else.";

const tally = ({ answered, skipped, open, half_judged: begun }) =>
  [`${number(answered)} by you`, skipped && `${number(skipped)} skipped`, `${number(open)} in the queue`, begun && `${number(begun)} half judged`]
    .filter(Boolean)
    .join(" · ");

export class Session {
  queries = [];
  annotator = null;
  news = null; // the oracle's latest reply, unless another is awaited
  trouble = null; // the error, while the oracle gives no reply
  #seat = sessionStorage.getItem("seat") ?? crypto.getRandomValues(new Uint32Array(3)).join("-");
  #outbox = new Outbox((refused) => this.#delivered(refused));
  #answered = []; // since the lease under way was asked for
  #wasRefused = false;
  #stamp = null;
  #watching = false;
  #view = null;
  #syncing = false;
  #again = false;
  #synced = 0;
  #touched = 0;

  constructor() {
    sessionStorage.setItem("seat", this.#seat);
    for (const kind of ["keydown", "pointerdown", "pointermove", "wheel"]) {
      addEventListener(kind, () => (this.#touched = Date.now()), { passive: true });
    }
    addEventListener("pagehide", () => {
      if (this.annotator) this.#lease([], { count: 0 }, { keepalive: true }).catch(() => {});
    });
    setInterval(() => this.#tick(), TICK_MS);
    onErasure(() => this.queries, () => this.sync());
  }

  // Takes up what the tab has kept for the stream.
  resume() {
    followSuggestions(() => this.queries);
    this.#outbox.resume();
  }

  // Gives back what is held. From now on `view.wants()` says what to lease, if anything.
  serve(view, kept = []) {
    this.#view = view;
    this.queries = kept;
    this.news = null;
    this.sync();
  }

  // A skip takes back what was saved only after Undo.
  send(answers) {
    const letter = answers.map(([query, said]) => ({
      ...ticket(query),
      revision: query.revision,
      corrected: query.corrected,
      digest: query.digest,
      first: !query.revisited,
      ...(said.skip && { keep: !query.revisited }),
      ...said,
    }));
    const kept = answers.filter(([query], place) => letter[place].keep && query.own.size);
    if (kept.length) notify(`Skipped ${kept.map(([query]) => query.id).join(", ")}. The labels that you saved before stand.`);
    for (const [query] of answers) query.sent = true;
    this.#answered.push(...letter);
    this.#outbox.add(this.annotator, letter);
  }

  drop(queries) {
    this.queries = this.queries.filter((query) => !queries.some(same(query)));
    this.news = null;
    this.sync();
  }

  putFirst(queries) {
    this.queries = [...queries, ...this.queries.filter((query) => !queries.some(same(query)))];
    this.sync(); // they may have been corrected meanwhile
  }

  async sync() {
    this.#again = true;
    if (this.#syncing || !this.annotator) return;
    this.#syncing = true;
    try {
      while (this.#again) await this.#exchange();
    } catch (error) {
      this.#setTrouble(error);
      if (this.#view?.save) this.#view.refresh();
    }
    this.#syncing = false;
  }

  // A page that nobody touches renews nothing, so that its queries go back.
  #tick() {
    const inUse = this.#touched > this.#synced && Date.now() - this.#synced > RENEW_MS;
    const hungry = !this.queries.length && !document.hidden;
    if (inUse || hungry || this.trouble) this.sync();
    else if (this.queries.length && !document.hidden) this.#watch();
  }

  // Even an idle page follows the stream's labels.
  async #watch() {
    if (this.#watching) return;
    this.#watching = true;
    const { stamp } = await request("stamp").catch(() => ({ stamp: null }));
    this.#watching = false;
    if (stamp !== this.#stamp) this.sync();
  }

  #setTrouble(trouble) {
    this.trouble = trouble;
    $("trouble").hidden = !trouble;
    if (trouble) replaceIfOther($("trouble"), `This page keeps trying: ${explain(trouble)}`);
  }

  // The page's idea of a refused query was wrong. If it is still open, it comes afresh.
  #delivered(refused) {
    if (!refused.length) return this.sync();
    this.#wasRefused = true;
    if (this.#view?.shown?.some((query) => refused.some(same(query)))) noteLoss("That was not saved.");
    this.drop(refused);
    if (this.#view?.save) this.#view.refresh();
  }

  async #exchange() {
    this.#again = false;
    const [view, annotator, wasRefused] = [this.#view, this.annotator, this.#wasRefused];
    this.#answered = this.#outbox.answers;
    const reply = await this.#lease(this.queries, view.wants?.() ?? { count: 0 });
    this.#synced = Date.now();
    this.#setTrouble(null);
    if (view !== this.#view || annotator !== this.annotator) return;
    this.#wasRefused &&= !wasRefused;
    this.#stamp = reply.stamp ?? "";
    // The reply may be older than an answer on its way, whose own outcome comes first.
    const settled = this.queries.filter((query) => !this.#answered.some(same(query)));
    const erased = (query) => reply.erased?.some(same(query));
    const replaced = (query) => reply.changed?.some((card) => same(query)(card) && card.digest !== query.digest);
    const lost = settled.filter((query) => erased(query) || replaced(query) || (!query.revisited && reply.lost.some(same(query))));
    const gone = view.shown?.find((query) => lost.includes(query));
    if (gone) {
      const why = erased(gone) ? "That instance was erased." : replaced(gone) ? "That instance has changed." : whyLost(gone);
      noteLoss(why);
      if (!wasRefused) notify(why);
    }
    const fresh = reply.queries.filter((query) => ![...this.queries, ...this.#answered].some(same(query)));
    this.queries = [...this.queries.filter((query) => !lost.includes(query)), ...fresh.map(unpacked).map(freshened)];
    this.#follow(view, settled.filter((query) => !lost.includes(query)), reply.changed ?? []);
    this.#again ||= lost.length > 0;
    this.news = this.#again ? null : reply;
    $("tally").textContent = tally(reply);
    showWork(reply.work);
    view.refresh();
  }

  #follow(view, queries, cards) {
    const changes = cards.flatMap((card) => queries.filter(same(card)).flatMap((query) => update(query, card) ?? []));
    if (changes.some(({ reworded }) => reworded)) notify("The stream's labels have changed. These are the present ones.");
    if (changes.length) view.follow?.(changes);
  }

  #lease(held, wanted, options) {
    const keep = [...held, ...this.#outbox.answers].map((each) => ({ ...ticket(each), stamp: each.stamp, revision: each.revision }));
    return request("lease", { annotator: this.annotator, seat: this.#seat, keep, ...wanted }, options);
  }
}
