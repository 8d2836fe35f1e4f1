// Adding a label to the stream. Its buttons show only where the oracle allows that.

import { explain, request } from "./api.js";
import { button, el, main, notify } from "./dom.js";

const field = (tag, id, more) => el(tag, { id: `new-label-${id}`, autocomplete: "off", dir: "auto", ...more });
const name = field("input", "name", { maxlength: 200, pattern: ".*\\S.*", required: "" });
const description = field("input", "description", { maxlength: 1000 });
const keywords = field("input", "keywords");
const problem = el("p", { class: "problem", role: "alert" });
const add = el("button", { class: "primary" }, "Add");
const cancel = button("Cancel", () => dialog.close());
const form = el(
  "form",
  {},
  el("h1", { id: "new-label-title" }, "Add a label"),
  el("label", {}, "Name", name),
  el("label", {}, "Description: when does it apply?", description),
  el("label", {}, "Keywords, with commas between them", keywords),
  el("p", { class: "muted" }, "Everyone on this stream gets the label. Earlier answers leave it unjudged, or keep their single label."),
  problem,
  el("div", { class: "buttons" }, add, cancel),
);
const dialog = el("dialog", { id: "new-label", class: "card", "aria-labelledby": "new-label-title" }, form);
let session = null;

export function allowNewLabels(allowed, own) {
  session = own;
  document.body.classList.toggle("new-labels", Boolean(allowed));
}

function open() {
  problem.textContent = "";
  dialog.showModal();
}

export const newLabelButton = () => button("Add a label", open, { class: "new-label" });

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  add.disabled = true;
  const label = { name: name.value, description: description.value, keywords: keywords.value.split(",") };
  try {
    const added = await request("labels", { annotator: session.annotator, ...label });
    form.reset();
    dialog.close();
    // Enter on the button would otherwise open this again, where it should save.
    main.focus({ preventScroll: true });
    notify(`Added the label “${added.name}”.`);
    dispatchEvent(new CustomEvent("label-added", { detail: added.name }));
    session.sync();
  } catch (error) {
    problem.textContent = `Not added: ${explain(error)}`;
    name.focus();
  }
  add.disabled = false;
});
document.body.append(dialog);
