// The guidelines, which annotators can open at any time. Those of a file can be edited here.

import { explain, request } from "./api.js";
import { $, button, el, hasFile, main } from "./dom.js";

export const GUIDELINES_HINT = "What to do in doubtful cases. Annotators can open this at any time, and a language model is given it.";
export const guidelinesField = (id) => el("textarea", { id, rows: 8, maxlength: 20_000, dir: "auto" });

const text = guidelinesField("guidelines-text");
const hint = el("p", { class: "muted" }, GUIDELINES_HINT);
const problem = el("p", { class: "problem", role: "alert" });
const save = el("button", { class: "primary" }, "Save");
const title = el("h1", { id: "guidelines-title" }, el("label", { for: text.id }, "Guidelines"));
const form = el("form", {}, title, hint, text, problem, el("div", { class: "buttons" }, save, button("Close", () => dialog.close())));
const dialog = el("dialog", { id: "guidelines", class: "card", "aria-labelledby": title.id }, form);
let before = "";

export async function offerGuidelines() {
  $("open-guidelines").hidden = !hasFile() && !(await request("guidelines")).text;
}

// An edit that was closed unsaved is still there, unless someone else has saved one.
$("open-guidelines").addEventListener("click", async () => {
  const found = await request("guidelines").catch((error) => ({ text: before, error }));
  problem.textContent = found.error ? `They may be out of date: ${explain(found.error)}` : "";
  if (found.text !== before) text.value = before = found.text;
  text.readOnly = save.hidden = hint.hidden = !hasFile();
  dialog.showModal();
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await request("guidelines", { text: text.value, before });
    before = text.value;
    dialog.close();
  } catch (error) {
    problem.textContent = `Not saved: ${explain(error)}`;
  }
});
dialog.addEventListener("close", () => main.focus({ preventScroll: true }));
document.body.append(dialog);
