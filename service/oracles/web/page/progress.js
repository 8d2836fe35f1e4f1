// The progress view. Each of PANELS turns the report into one card.

import { request } from "./api.js";
import { lineChart } from "./chart.js";
import { $, counted, el, number } from "./dom.js";

const PANELS = [queue, budget, model, byLabel, quality, qualityByLabel, curve];
const FEW_ANSWERS = 30;

const panel = (id, title, ...body) => el("section", { id, class: "card" }, el("h2", {}, title), body);
const figure = (value, meaning) => el("p", { class: "figure" }, el("b", {}, number(value)), ` ${meaning}`);
const note = (text) => el("p", { class: "muted" }, text);
const bar = (value, max) => el("progress", { value, max: max || 1 });
const span = (found, digits = 2) => (found ? `(${found.low.toFixed(digits)} to ${found.high.toFixed(digits)})` : "not enough yet");
const estimate = (found, digits = 2) => `${found ? `${found.estimate.toFixed(digits)} ` : ""}${span(found, digits)}`;

function queue({ queue: { open, leased, half_judged }, status }) {
  const paused = status?.paused;
  return panel(
    "queue",
    "Queue",
    figure(open, "to answer"),
    note(`${number(leased)} with annotators, ${number(half_judged)} partly judged.`),
    paused && note("Asking is paused until some are answered."),
  );
}

function budget({ status }) {
  if (!status) return null;
  return panel(
    "budget",
    "Budget",
    figure(status.asked, `asked, of ${number(status.seen)} seen`),
    status.limits.map(({ limit, used, left }) => [
      bar(used, used + left),
      note(`Limit ${limit}: ${number(used)} used, ${number(left)} left.`),
    ]),
  );
}

function model({ status }) {
  if (!status) return null;
  return panel(
    "answers",
    "Answers",
    figure(status.answered, "answered"),
    note(`${number(status.skipped)} skipped. The model is at version ${number(status.model_version)}.`),
  );
}

function quality({ status }) {
  if (!status) return null;
  const { needed, audits, micro_f1, macro_f1, macro_labels, hamming_loss, accuracy, confusions = [] } = status.quality;
  const lack = status.config.audit_share ? `${needed} more answers to audits are needed` : "audits are turned off";
  const advice = status.quality_advice.map((line) => note(`${line[0].toUpperCase()}${line.slice(1).replaceAll("`", "")}.`));
  const [name, chief] = status.config.single_label ? ["accuracy", accuracy] : ["micro-F1", micro_f1];
  const confused = (each) => note(`“${each.true}” is taken for “${each.predicted}” in ${Math.round(100 * each.share)}% of the errors.`);
  const measures = [
    el("p", { class: "figure" }, chief && el("b", {}, chief.estimate.toFixed(2)), ` ${name} ${span(chief)}`),
    ...confusions.slice(0, 3).map(confused),
    note(`Macro-F1: ${estimate(macro_f1)}${macro_f1 ? `, over ${number(macro_labels)} of the labels` : ""}.`),
    note(`Hamming loss: ${estimate(hamming_loss, 4)}.`),
    note(`With 90% intervals, from ${audits} recent audits: queries drawn at random from the stream.`),
  ];
  return panel("quality", "Quality", needed ? [el("p", {}, `Not enough yet: ${lack}.`), advice] : measures, worth(status.learning));
}

function worth(learning) {
  if (!learning?.trusted) return null;
  const verdict = learning.levelled_off ? "has levelled off" : "is still improving";
  const gain = learning.gain_per_doubling.toFixed(3);
  return el("p", {}, `The model ${verdict}: doubling the answers has lately added about ${gain} to micro-F1.`);
}

function qualityByLabel({ status }) {
  if (!status) return null;
  const head = el("tr", {}, ["Label", "Precision", "Recall"].map((title) => el("th", { scope: "col" }, title)));
  const rows = Object.entries(status.quality.labels).map(([name, { precision, recall }]) =>
    el("tr", {}, el("th", { scope: "row", dir: "auto" }, name), el("td", {}, estimate(precision)), el("td", {}, estimate(recall))),
  );
  const table = el("div", { class: "scroll", tabindex: 0 }, el("table", {}, head, rows));
  return panel("quality-by-label", "Quality by label, from audits", rows.length ? table : el("p", {}, "Not enough yet."));
}

function curve({ curve: points, status }) {
  if (!points) return null;
  const width = $("progress").clientWidth - 40;
  const lack = status.config.model === "kernel" ? "It starts after a few answers." : "Only the default model can estimate it.";
  return panel(
    "curve",
    "Learning curve",
    points.length ? lineChart(points, width, "answers") : el("p", {}, lack),
    note(
      "The model's estimate of its micro-F1 over all instances, not only the hard ones that it asks about. It goes by " +
        "the answers, each left out in turn, and by its probabilities for the others. No audit has checked it, and " +
        "accepting suggestions unread raises it.",
    ),
  );
}

function basis({ basis: kind, answers, unanswered }) {
  if (!answers) return "The estimates start after a few answers.";
  const given = counted(answers, "answer");
  const from = kind === "queries" ? `${given} to queries, which are harder than the stream` : `${given}, each left out in turn`;
  const others = unanswered ? `, and the model's probabilities for ${number(unanswered)} other instances` : "";
  const few = answers < FEW_ANSWERS ? ` With under ${FEW_ANSWERS} answers, they can be far too high or low.` : "";
  return `~ marks an estimate, which no audit has checked. They go by ${from}${others}.${few}`;
}

function byLabel({ labels, status }) {
  if (!labels) return null;
  const counts = new Map(labels.map((label) => [label.name, label]));
  const rough = (value) => (value === null ? "–" : `~${value.toFixed(2)}`);
  const row = ({ label, f1, precision, recall }) => {
    const { present, judged, target } = counts.get(label);
    return el(
      "tr",
      {},
      el("th", { scope: "row" }, el("bdi", {}, label), target && el("small", {}, `target: ${target.replace(">=", " ≥ ").replace(/^\d/, "threshold $&")}`)),
      el("td", { class: "bar", "aria-hidden": true }, bar(f1 ?? 0, 1)),
      [f1, precision, recall].map((value) => el("td", {}, rough(value))),
      el("td", {}, el("b", {}, number(present)), ` of ${number(judged)}`),
    );
  };
  const title = (text) => el("th", { scope: "col" }, text);
  const head = el("tr", {}, title("Label"), el("td", { class: "bar", "aria-hidden": true }), ["F1", "Precision", "Recall", "Applied"].map(title));
  return panel(
    "by-label",
    "Every label, weakest first",
    el("div", { class: "scroll", tabindex: 0 }, el("table", { class: "figures" }, head, status.label_estimates.labels.map(row))),
    note(basis(status.label_estimates)),
    note("“Applied” is how often the label applied, of the instances where it was judged."),
  );
}

export class Progress {
  #shown = "";
  #loading = false;

  // Called after each of the session's exchanges, which is every second while it holds nothing.
  async refresh() {
    if ($("progress").hidden || document.hidden || this.#loading) return;
    this.#loading = true;
    const report = await request("progress").catch(() => null); // the session reports an outage
    this.#loading = false;
    if (!report || JSON.stringify(report) === this.#shown) return;
    this.#shown = JSON.stringify(report);
    const scrollers = () => [...$("progress").querySelectorAll(".scroll")];
    const scrolled = new Map(scrollers().map((each) => [each.parentNode.id, each.scrollTop]));
    const focused = document.activeElement.closest("#progress > section")?.id;
    const caveat = report.caveat && el("p", { class: "revisiting" }, report.caveat);
    $("progress").replaceChildren(...[caveat, ...PANELS.map((make) => make(report))].filter(Boolean));
    for (const each of scrollers()) each.scrollTo(0, scrolled.get(each.parentNode.id) ?? 0);
    if (focused) $(focused)?.querySelector(".scroll")?.focus({ preventScroll: true });
  }
}
