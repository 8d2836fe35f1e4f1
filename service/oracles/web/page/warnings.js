// What is amiss with the stream, as sentences. `askwise status` tells the same.

import { counted, number } from "./dom.js";

const range = ({ estimate, low, high }) => `${estimate.toFixed(2)} (${low.toFixed(2)} to ${high.toFixed(2)})`;
const some = (ids) => ids.slice(0, 5).join(", ") + (ids.length > 5 ? ", …" : "");

function suspect({ annotator, answers, compared_with: others, since }) {
  const whose = annotator === null ? "with no name" : `of “${annotator}”`;
  const compared = others === "others" ? "the other annotators'" : "their own earlier ones";
  return `The last ${number(answers)} answers ${whose}, since ${since}, fit far worse than ${compared}. If they are wrong, “askwise status” gives the command that takes them back.`;
}

function unmet([name, { target, in_reach: isInReach, met, audited, positives }]) {
  const which = `The target ${target} of “${name}”`;
  if (!isInReach) return `${which} cannot be met yet, with ${counted(positives ?? 0, "example")} of the label.`;
  if (met) return null;
  if (!audited) return `${which} is not confirmed, as there are too few random checks.`;
  return `${which} is ${audited.high < Number(target.split(">=")[1]) ? "missed" : "not confirmed"}, at ${range(audited)}.`;
}

function ofCascade({ target, agreement, unanswered, unpaid }) {
  return [
    agreement?.high < target && `The agreement of ${Math.round(100 * target)}% is missed.`,
    unanswered > 0 && `${counted(unanswered, "instance")} got the model's labels because no answer came.`,
    unpaid > 0 && `${counted(unpaid, "instance")} got the model's labels because the budget was spent. “askwise configure --budget 100%” lets it ask as much as it needs.`,
  ];
}

function ofDrift({ changes, label_changes: ofLabels, forgotten }) {
  const latest = new Map(ofLabels.map((each) => [each.label, each]));
  return [
    changes.length > 0 && `The stream changed after answer ${number(changes.at(-1).after_answer)}.`,
    forgotten > 0 && `The model has forgotten the oldest ${counted(forgotten, "answer")}.`,
    ...[...latest.values()].map((each) => `The meaning of “${each.label}” changed after answer ${number(each.after_answer)}, and its earlier answers ${each.forgotten ? "are forgotten" : "count again"}.`),
  ];
}

export function warningsOf({ status, targets }) {
  const [breaks, aside] = [Object.keys(status.rule_breaks), Object.keys(status.set_aside)];
  const held = status.to_ask_again - status.budget_left;
  const hasTargets = Object.values(status.config.decide).some((each) => each.includes(">="));
  return [
    ...status.suspects.map(suspect),
    ...Object.entries(targets ?? {}).map(unmet),
    !targets && hasTargets && "This page has no model yet, so only “askwise status” can tell whether the labels' targets are met.",
    ...(status.cascade ? ofCascade(status.cascade) : []),
    breaks.length > 0 && `${counted(breaks.length, "answer breaks", "answers break")} a rule between labels: ${some(breaks)}.`,
    aside.length > 0 && `The model cannot learn ${counted(aside.length, "answer")}: ${some(aside)}.`,
    held > 0 && `${counted(held, "second opinion or review waits", "second opinions or reviews wait")} for more budget.`,
    status.backlog_lost && "Asking has stopped: the instances that waited have left the topic, so send them again.",
    ...ofDrift(status.drift),
  ].filter(Boolean);
}
