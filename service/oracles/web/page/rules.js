// The rules between labels, as a query carries them: [{ kind, labels }]. Nothing here touches the page.

const quoted = (names) => names.map((name) => `“${name}”`);

// Whether the stream gives each instance a single label.
export const isSingle = (rules) => rules.some(({ single }) => single);

// These labels with all that they imply, or with `down`, all that imply them.
function chain(rules, names, down = false) {
  const reached = new Set(names);
  const steps = rules.filter(({ kind }) => kind === "implies").map(({ labels }) => (down ? [...labels].reverse() : labels));
  for (const name of reached) for (const [from, to] of steps) if (from === name) reached.add(to);
  return reached;
}

// The ticks after a click. A label brings its parents and ousts its rivals, and children leave with their parent.
export function toggled(rules, ticked, name) {
  const coming = ticked.has(name) ? new Set() : chain(rules, [name]);
  const rivals = rules
    .filter(({ kind, labels }) => kind !== "implies" && labels.some((each) => coming.has(each)))
    .flatMap(({ labels }) => labels.filter((each) => !coming.has(each)));
  const leaving = chain(rules, ticked.has(name) ? [name] : rivals, true);
  return new Set([...[...ticked].filter((each) => !leaving.has(each)), ...coming]);
}

// What is wrong with an answer, as a sentence, or else undefined. `judged` maps names to true or false.
export const fault = (rules, judged) => broken(rules, judged) ?? broken(rules, inferred(rules, judged));

function broken(rules, judged) {
  for (const { kind, labels } of rules) {
    const [said, names] = [labels.map((name) => judged.get(name)), quoted(labels)];
    if (kind === "implies") {
      if (said[0] === true && said[1] === false) return `${names[0]} needs ${names[1]}.`;
    } else if (said.filter(Boolean).length > 1) {
      return `Only one of ${names.filter((_, place) => said[place]).join(", ")} may apply.`;
    } else if (kind === "exactly_one" && said.every((each) => each === false)) {
      return `One of ${names.slice(0, 6).join(", ")}${names.length > 6 ? ", …" : ""} must apply.`;
    }
  }
}

export const nothingTicked = (rules) => (isSingle(rules) ? "Choose a label." : "Tick a label, or choose “None applies”.");

// Holds back an answer that breaks a rule, but once only, since the annotator may know better than the rule.
export class Objection {
  #last = null;

  // What to tell the annotator, or nothing if the answer is to be saved.
  to(id, judged, rules) {
    const [wrong, answer] = [fault(rules, judged), JSON.stringify([id, ...judged])];
    this.#last = wrong && this.#last !== answer ? answer : null;
    return this.#last && `${wrong} Not saved: answer the same again to save it anyway.`;
  }
}

// What follows for the labels that are not judged yet. Nothing follows from an answer that breaks a rule.
export const implied = (rules, judged) =>
  new Map(fault(rules, judged) ? [] : [...inferred(rules, judged)].filter(([name]) => !judged.has(name)));

function inferred(rules, judged) {
  const known = new Map(judged);
  for (let size = -1; size < known.size; ) {
    size = known.size;
    for (const { kind, labels } of rules) {
      const open = labels.filter((name) => !known.has(name));
      const settle = (applies) => open.forEach((name) => known.set(name, applies));
      if (kind === "implies") {
        if (known.get(labels[0]) === true) settle(true);
        else if (known.get(labels[1]) === false) settle(false);
      } else if (labels.some((name) => known.get(name))) settle(false);
      else if (kind === "exactly_one" && open.length === 1) settle(true);
    }
  }
  return known;
}
