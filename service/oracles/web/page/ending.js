// How much work is left, and at the end of a file, what came of it and how to go on.

import { explain, request } from "./api.js";
import { $, button, el, number, replaceIfOther } from "./dom.js";
import { downloads } from "./download.js";

const lines = el("div", { class: "lines" });
const count = el("input", { id: "more-count", type: "number", min: 1, max: 1_000_000, value: 100, required: "" });
const problem = el("p", { class: "problem", role: "alert" });
const prospect = el("p");
const more = el("form", { id: "more" }, prospect, el("div", { class: "buttons" }, el("label", {}, "Further answers ", count), el("button", {}, "Go on")), problem);
const results = button("See the results", () => document.querySelector("nav [data-view=results]").click(), { class: "primary" });
$("empty").append(el("div", { id: "ending", hidden: "" }, lines, el("div", { class: "buttons" }, results, downloads()), more));

more.addEventListener("submit", async (event) => {
  event.preventDefault();
  problem.textContent = await request("more", { answers: count.valueAsNumber }).then(() => "", (error) => `Cannot go on: ${explain(error)}`);
});

export function showEnding(end) {
  $("ending").hidden = !end;
  $("empty").classList.toggle("ended", Boolean(end));
  if (!end) return;
  replaceIfOther(lines, ...end.lines.map((line) => el("p", {}, line)));
  more.hidden = !end.prospect;
  replaceIfOther(prospect, end.prospect ?? "");
}

export function showWork(work) {
  const { done, total, aim } = work ?? {};
  const left = total ? `${number(total - done)} of ${number(total)} left` : "";
  const bar = total ? el("progress", { value: done, max: total, "aria-hidden": true }) : "";
  replaceIfOther($("work"), bar, [left, aim].filter(Boolean).join(" · "));
}
