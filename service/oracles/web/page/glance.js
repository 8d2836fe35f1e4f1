// Nobody can have read what came up an instant ago: a press that soon was meant for what went before.

import { $, main } from "./dom.js";

const GLANCE_MS = 300;
const SWAP_MS = 10_000; // after a loss, for which keys may still be meant for what was lost
let frame, timer;
let loss = null;

export const ANSWER_BUTTONS = ["skip", "none", "save"].map($);

const hold = (held) => ANSWER_BUTTONS.forEach((each) => each.setAttribute("aria-disabled", held));

// The glance begins once the page is drawn, with no warning over it.
export function allowAGlance() {
  hold(true);
  cancelAnimationFrame(frame);
  clearTimeout(timer);
  if (!$("swapped").open) frame = requestAnimationFrame(() => (timer = setTimeout(hold, GLANCE_MS, false)));
}

// Says why what was on show has gone without an answer.
export const noteLoss = (why) => (loss = why && { why, at: Date.now() });

// For a query or a batch that comes up. If it takes the place of a lost one, no key for answering dismisses the warning.
export function present() {
  if (loss && Date.now() - loss.at < SWAP_MS) {
    $("swapped-why").textContent = loss.why;
    $("swapped").showModal();
    $("swapped").focus();
  }
  loss = null;
  allowAGlance();
}

$("close-swapped").addEventListener("click", () => $("swapped").close());
$("swapped").addEventListener("close", () => {
  main.focus({ preventScroll: true });
  allowAGlance();
});

export const unseen = () => $("save").getAttribute("aria-disabled") === "true";

// A click handler that passes over the second click of a double click.
export const once = (act) => (event) => event.detail > 1 || act();
