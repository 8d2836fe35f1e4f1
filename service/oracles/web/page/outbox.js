// Answers wait here, in order and across a reload, until the broker has them.

import { explain, isLeaving, pause, Refused, request } from "./api.js";
import { $, notify } from "./dom.js";
import { keep, ofOtherStreams, recall } from "./storage.js";

const RETRY_MS = 1000;
const MALFORMED = [413, 422];

export const strandedAnswers = () => ofOtherStreams("outbox").flatMap((letter) => letter.answers).length;

export class Outbox {
  #letters = [];
  #sending = false;
  #onSent;

  constructor(onSent) {
    this.#onSent = onSent;
    addEventListener("beforeunload", (event) => this.#letters.length && !isLeaving && event.preventDefault());
  }

  // Once the stream is known.
  resume() {
    this.#letters = recall("outbox");
    this.flush();
  }

  get answers() {
    return this.#letters.flatMap((letter) => letter.answers);
  }

  add(annotator, answers) {
    this.#letters.push({ annotator, answers });
    this.#store();
    this.flush();
  }

  async flush() {
    if (!this.#letters.length) return;
    this.#show("busy", `Saving ${this.answers.length}…`);
    if (this.#sending) return;
    this.#sending = true;
    let allTaken = true;
    while (this.#letters.length) {
      const { refusal, refused } = await this.#deliver(this.#letters[0]);
      if (refusal) notify(`Not saved: ${refusal}.`);
      allTaken &&= !refusal;
      this.#letters.shift();
      this.#store();
      this.#onSent(refused);
    }
    this.#sending = false;
    this.#show(allTaken ? "saved" : "failed", allTaken ? "Saved" : "Not saved");
  }

  // Tries until the oracle takes the letter, or gives its reason not to.
  async #deliver(letter) {
    for (;;) {
      try {
        const { refused } = await request("answers", letter);
        const more = refused.length > 1 ? `, and ${refused.length - 1} more` : "";
        return { refusal: refused.length ? refused[0].error + more : "", refused };
      } catch (error) {
        if (error instanceof Refused && MALFORMED.includes(error.status)) return { refusal: error.message, refused: letter.answers };
        this.#show("failed", `${this.answers.length} not saved yet`);
        notify(`Keep this page open: ${explain(error)} It keeps trying.`);
        await pause(RETRY_MS);
      }
    }
  }

  #store() {
    keep("outbox", this.#letters);
  }

  #show(state, text) {
    $("saving").dataset.state = state;
    $("saving").textContent = text;
  }
}
