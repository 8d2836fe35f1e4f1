// The progress view. Each panel turns the report into a card.

import { request } from "./api.js";
import { lineChart } from "./chart.js";
import { $, counted, el, number } from "./dom.js";
import { warningsOf } from "./warnings.js";

// A file is measured by its report, and a stream by its random checks.
const OF_A_FILE = [lead, warnings, queue, budget, model, fileReport, curve, byLabel];
const OF_A_STREAM = [lead, warnings, queue, budget, model, cascade, quality, qualityByLabel, checked, curve, byLabel];
const FEW_ANSWERS = 30;
const PRECISION_AND_RECALL =
  "Of the rows that are given a label, precision is the share that truly have it. Of those that truly have it, recall is the share that are given it.";
const RANGES = "A range in brackets holds the true figure about 9 times in 10.";

const panel = (id, title, ...body) => el("section", { id, class: "card" }, el("h2", {}, title), body);
const figure = (value, meaning) => el("p", { class: "figure" }, el("b", {}, number(value)), ` ${meaning}`);
const note = (text) => el("p", { class: "muted" }, text);
const bar = (value, max) => el("progress", { value, max: max || 1 });
const span = (found, digits = 2) => (found ? `(${found.low.toFixed(digits)} to ${found.high.toFixed(digits)})` : "not enough yet");
const estimate = (found, digits = 2) => `${found ? `${found.estimate.toFixed(digits)} ` : ""}${span(found, digits)}`;

const percent = (share) => `${Math.round(100 * share)}%`;
const percents = ({ estimate: share, low, high }) => `${percent(share)} (${percent(low)} to ${percent(high)})`;
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1).replaceAll("`", "")}.`;

function cell(text) {
  const [value, range] = text.split(/(?= \()/);
  return el("td", {}, value, range && el("span", { class: "range" }, range));
}

function table(title, [head, ...rows]) {
  const row = ([name, ...cells]) => el("tr", {}, el("th", { scope: "row" }, el("bdi", {}, name)), cells.map(cell));
  const header = el("tr", {}, head.map((text) => el("th", { scope: "col" }, text[0].toUpperCase() + text.slice(1))));
  return el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": title }, el("table", { class: "figures" }, header, rows.map(row)));
}

function howGood({ status, curve: points, file }) {
  const { micro_f1: f1, accuracy } = status.quality;
  if (file?.lead) return file.lead;
  if (status.cascade?.agreement) return `About ${percents(status.cascade.agreement)} of the instances end up with just the labels that an answer would give them.`;
  if (!file && accuracy) return `The model gives the right label to about ${percents(accuracy)} of the instances, by random checks.`;
  if (!file && f1) return `By random checks, the model's labels score about ${estimate(f1)}, where 1 means that no label is wrong or missing.`;
  if (!points.length) return "It is too early to say how good the labels are.";
  return `The model puts its own labels at about ${points.at(-1)[1].toFixed(2)}, where 1 means that none is wrong or missing, but no check has confirmed that yet.`;
}

function lead(report) {
  const { verdict = [], why_none: whyNone } = report.file ?? {};
  return el("section", { id: "lead", class: "card" }, el("h1", {}, howGood(report)), verdict.map((line) => el("p", {}, line)), whyNone && note(`There is no report yet: ${whyNone}.`));
}

function warnings(report) {
  const found = warningsOf(report);
  return found.length > 0 && panel("warnings", "Warnings", found.map((text) => el("p", {}, text)));
}

function fileReport({ file }) {
  if (!file.table) return null;
  const tables = { "Each label": file.table, "The commonest confusions": file.confusions, "The annotator whom people checked": file.accuracy };
  const shown = Object.entries(tables).map(([title, rows]) => rows.length > 0 && [el("h3", {}, title), table(title, rows)]);
  return panel("report", "The report on the whole file", file.findings.map((line) => el("p", {}, el("b", {}, line))), shown, file.notes.map(note));
}

function cascade({ status: { cascade: found } }) {
  if (!found) return null;
  const { target, agreement, checks, share_asked: asked, calls_saved: saved } = found;
  const verdict = agreement && (agreement.low >= target ? "kept" : agreement.high < target ? "missed" : "not confirmed");
  return panel(
    "cascade",
    "Agreement",
    el("p", {}, `The target is ${+(100 * target).toFixed(2)}%. `, agreement ? `It is ${verdict}, at ${percents(agreement)}, by ${counted(checks, "check")}.` : "No instance has its labels yet."),
    note("Agreement is the share of instances whose final labels are exactly those that an answer would give."),
    asked !== null && note(`${percent(asked)} of the instances were asked about, which saved ${counted(saved, "answer")}.`),
  );
}

function checked({ status }) {
  return Object.entries(status.accuracy).map(([name, { checks, micro_f1: f1, labels }], place) => {
    const rows = Object.entries(labels).map(([label, row]) => [label, ...[row.accuracy, row.precision, row.recall].map((each) => estimate(each))]);
    const title = `How good the answers of “${name}” are`;
    const body = [el("p", {}, `Micro-F1: ${estimate(f1)}, against ${counted(checks, "answer")} by people.`), f1 && table(title, [["Label", "Accuracy", "Precision", "Recall"], ...rows])];
    const node = panel(`checked-${place}`, title, body, f1 && note("A label's accuracy is the share of rows on which it was rightly given or left out."));
    node.classList.add("checked");
    return node;
  });
}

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
  return panel(
    "answers",
    "Answers",
    figure(status.answered, "answered"),
    note(`${number(status.skipped)} skipped.${status.unasked ? ` ${number(status.unasked)} of the answers spent no budget.` : ""}`),
  );
}

function quality({ status }) {
  const { needed, audits, micro_f1, macro_f1, macro_labels, hamming_loss, accuracy, confusions = [] } = status.quality;
  const lack = status.config.audit_share ? `${needed} more answers to random checks (audits) are needed` : "random checks (audits) are turned off";
  const advice = status.quality_advice.map((line) => note(sentence(line)));
  const [name, chief, meaning] = status.config.single_label
    ? ["accuracy", accuracy, "Accuracy is the share of instances that are given their true label."]
    : ["micro-F1", micro_f1, "Micro-F1 is 1 when no label is wrong or missing, and falls with each that is."];
  const without = (status.quality.without ?? []).map((annotator) => note(`The answers of “${annotator}” do not count here.`));
  const confused = (each) => note(`“${each.true}” is taken for “${each.predicted}” in ${Math.round(100 * each.share)}% of the errors.`);
  const measures = [
    el("p", { class: "figure" }, chief && el("b", {}, chief.estimate.toFixed(2)), ` ${name} ${span(chief)}`),
    note(meaning),
    ...confusions.slice(0, 3).map(confused),
    note(`Macro-F1 counts rare labels as much as common ones: ${estimate(macro_f1)}${macro_f1 ? `, over ${number(macro_labels)} of the labels` : ""}.`),
    !status.config.single_label && note(`Hamming loss is the share of all yes-or-no decisions that are wrong: ${estimate(hamming_loss, 4)}.`),
    note(`This rests on ${audits} recent random checks. ${RANGES}`),
  ];
  return panel("quality", "Quality", needed ? [el("p", {}, `Not enough yet: ${lack}.`), advice] : measures, without);
}

function worth(learning) {
  if (!learning?.trusted) return null;
  const verdict = learning.levelled_off ? "has levelled off" : "is still improving";
  const gain = learning.gain_per_doubling.toFixed(3);
  return el("p", {}, `The model ${verdict}: doubling the answers has lately added about ${gain} to micro-F1.`);
}

function qualityByLabel({ status: { quality: found }, counts }) {
  const [title, measured] = ["Each label, by random checks", new Map(Object.entries(found.labels))];
  const count = ({ estimate: middle, low, high }) => `${number(Math.round(middle))} (${number(Math.floor(low))} to ${number(Math.ceil(high))})`;
  const byName = new Map(Object.entries(counts).sort(([, a], [, b]) => b.estimate - a.estimate));
  const row = (name) => [name, byName.has(name) ? count(byName.get(name)) : span(null), estimate(measured.get(name)?.precision), estimate(measured.get(name)?.recall)];
  const rows = [...new Set([...byName.keys(), ...measured.keys()])].map(row);
  if (!rows.length) return panel("quality-by-label", title, el("p", {}, "Not enough yet."));
  const meaning = `The count is of the ${number(found.instances)} instances that the checks stand for. ${PRECISION_AND_RECALL}`;
  return panel("quality-by-label", title, table(title, [["Label", "Truly have it", "Precision", "Recall"], ...rows]), note(meaning));
}

function curve({ curve: points, status, file }) {
  const width = $("progress").clientWidth - 40;
  const lack = status.config.model === "kernel" ? "It starts after a few answers." : "Only the default model can estimate it.";
  return panel(
    "curve",
    "Learning curve",
    points.length ? lineChart(points, width, "answers") : el("p", {}, lack),
    worth(status.learning),
    note(
      "The model's estimate of its micro-F1, which is 1 when no label is wrong or missing. It is over all instances, not only the hard ones that it asks about. It goes by " +
        "the answers, each left out in turn, and by its probabilities for the others. No random check has confirmed it, and " +
        "accepting suggestions unread raises it.",
    ),
    file && note("This is the model alone. The file also has your answers, so it is usually better."),
  );
}

function basis({ basis: kind, answers, unanswered }) {
  if (!answers) return "The estimates start after a few answers.";
  const given = counted(answers, "answer");
  const from = kind === "queries" ? `${given} to queries, which are harder than the stream` : `${given}, each left out in turn`;
  const others = unanswered ? `, and the model's probabilities for ${number(unanswered)} other instances` : "";
  const few = answers < FEW_ANSWERS ? ` With under ${FEW_ANSWERS} answers, they can be far too high or low.` : "";
  return `~ marks an estimate, which no random check has confirmed. They go by ${from}${others}.${few}`;
}

function byLabel({ labels, status }) {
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
    "The model on every label, weakest first",
    el("div", { class: "scroll", tabindex: 0 }, el("table", { class: "figures" }, head, status.label_estimates.labels.map(row))),
    note(basis(status.label_estimates)),
    note(`${PRECISION_AND_RECALL} F1 joins the two.`),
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
    if (!report || JSON.stringify([report, innerWidth]) === this.#shown) return;
    this.#shown = JSON.stringify([report, innerWidth]);
    const scrollers = () => [...$("progress").querySelectorAll(".scroll")];
    const scrolled = new Map(scrollers().map((each) => [each.parentNode.id, each.scrollTop]));
    const focused = document.activeElement.closest("#progress > section")?.id;
    const panels = report.status ? (report.file ? OF_A_FILE : OF_A_STREAM) : [queue];
    const caveat = report.caveat && el("p", { class: "revisiting" }, report.caveat);
    $("progress").replaceChildren(...[caveat, ...panels.flatMap((make) => make(report))].filter(Boolean));
    for (const each of scrollers()) each.scrollTo(0, scrolled.get(each.parentNode.id) ?? 0);
    if (focused) $(focused)?.querySelector(".scroll")?.focus({ preventScroll: true });
  }
}
