// The first screen of a file that has no labels yet: some rows, the labels to give them, and guidelines.

import { explain, pause, request } from "./api.js";
import { content } from "./card.js";
import { $, button, el, replaceIfOther } from "./dom.js";
import { GUIDELINES_HINT, guidelinesField } from "./guidelines.js";

const FIRST_ROWS = 3; // of labels

function labelRow({ name = "", description = "" }, place) {
  const field = (title, attributes, value) => Object.assign(el("input", { "aria-label": `${title} ${place + 1}`, autocomplete: "off", dir: "auto", ...attributes }), { value });
  return el(
    "div",
    { class: "label-row" },
    field("Name of label", { maxlength: 200, placeholder: "Name" }, name),
    field("Description of label", { maxlength: 1000, placeholder: "When does it apply?" }, description),
  );
}

// The command goes on to read the file, and then serves the rest of the page at this address.
async function awaitSitting(state) {
  state.textContent = "Reading the file. The terminal shows how far that is.";
  for (;;) {
    await pause(500);
    const about = await request("about").catch((error) => ({ error }));
    if (about.error?.name === "TypeError") replaceIfOther(state, "askwise cannot be reached. If it has stopped, the terminal says why.");
    if (!about.error && !about.first_screen) return location.reload();
  }
}

export function showFirstScreen(file, { rows, text_columns: columns, single_label: isSingle, guidelines: given }) {
  const key = `first screen of ${file}`;
  const draft = JSON.parse(sessionStorage.getItem(key)) ?? { labels: Array(FIRST_ROWS).fill({}), single_label: isSingle, guidelines: given };
  const labels = el("div", { id: "label-rows" }, draft.labels.map(labelRow));
  const single = Object.assign(el("input", { type: "checkbox" }), { checked: draft.single_label });
  const guidelines = Object.assign(guidelinesField("first-guidelines"), { value: draft.guidelines, rows: 4 });
  const [problem, state] = [el("p", { class: "problem", role: "alert" }), el("p", { role: "status" })];
  const add = () => labels.appendChild(labelRow({}, labels.children.length)).firstChild.focus();
  const fields = el(
    "fieldset",
    {},
    el("h1", {}, "Which labels do you want to give?"),
    el("p", { class: "muted" }, "The model starts from what the labels are called and how you describe them, so plain words save answers."),
    labels,
    el("div", {}, button("Another label", add)),
    el("label", { class: "tick" }, single, "Each row has exactly one label"),
    el("label", { for: guidelines.id }, el("b", {}, "Guidelines"), " (optional)"),
    el("p", { class: "muted" }, GUIDELINES_HINT),
    guidelines,
    problem,
    el("div", {}, el("button", { class: "primary" }, "Start labelling")),
  );
  const form = el("form", { class: "card" }, fields, state);
  const value = () => ({
    labels: [...labels.children].map(({ children: [name, description] }) => ({ name: name.value, description: description.value })),
    single_label: single.checked,
    guidelines: guidelines.value,
  });
  form.addEventListener("input", () => sessionStorage.setItem(key, JSON.stringify(value())));
  // Enter after a name must not start with half of the labels.
  labels.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    const inputs = [...labels.querySelectorAll("input")];
    (inputs[inputs.indexOf(event.target) + 1] ?? { focus: add }).focus();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    problem.textContent = await request("start", value()).then(() => "", (error) => `Cannot start: ${explain(error)}`);
    if (problem.textContent) return;
    fields.disabled = true;
    awaitSitting(state);
  });
  const taken = columns.length ? `The text is taken from ${columns.map((name) => `“${name}”`).join(" and ")}.` : "No column is taken as text.";
  const sample = el(
    "div",
    { id: "sample", class: "card" },
    el("h2", {}, `The first rows of ${file}`),
    el("p", { class: "muted" }, `${taken} For another column, stop the command and give it --text-column NAME.`),
    rows.map((row) => content(row)),
  );
  $("first-screen").replaceChildren(form, sample);
  $("first-screen").hidden = false;
  $("welcome").hidden = true;
  labels.querySelector("input").focus({ preventScroll: true });
}
