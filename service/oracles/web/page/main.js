// Signing in, and switching between the views.

import { explain, pause, request } from "./api.js";
import { ByInstance } from "./by-instance.js";
import { ByLabel } from "./by-label.js";
import { followScore } from "./demo-score.js";
import { useOwnDescriptions } from "./descriptions.js";
import { $, button, counted, main } from "./dom.js";
import { followErasures, onErasure } from "./erasures.js";
import { showFirstScreen } from "./first-screen.js";
import { enableButtons } from "./frame.js";
import { ANSWER_BUTTONS, noteLoss, once, unseen } from "./glance.js";
import { offerGuidelines } from "./guidelines.js";
import { listenToKeys } from "./keys.js";
import { allowNewLabels } from "./new-label.js";
import { strandedAnswers } from "./outbox.js";
import { Progress } from "./progress.js";
import { Results } from "./results.js";
import { Session } from "./session.js";
import { belongTo, stream } from "./storage.js";

const session = new Session();
const views = {
  instance: new ByInstance(session),
  label: new ByLabel(session),
  results: new Results(session),
  progress: new Progress(),
};
const idle = { refresh() {} };
const undone = new Map(); // by view: what Undo brought back, which no lease would bring again
let current = null;

onErasure(
  () => [...undone.values()].flat(),
  (isErased) => undone.forEach((queries, view) => undone.set(view, queries.filter((query) => !isErased(query)))),
);

const viewInAddress = () => (Object.hasOwn(views, location.hash.slice(1)) ? location.hash.slice(1) : "instance");

function forget(view) {
  view.forget?.();
  undone.delete(view);
}

// With no name, it shows the form that asks for one.
function show(name, { optional = false } = {}) {
  if (current?.save) undone.set(current, session.queries.filter((query) => query.revisited));
  current = name ? views[name] : null;
  // An undo in one way of annotating must not bring back what the other has since replaced.
  if (current?.save) for (const view of Object.values(views)) if (view !== current) forget(view);
  for (const section of document.querySelectorAll("main > section")) section.hidden = true;
  for (const tab of $("views").children) tab.setAttribute("aria-current", tab.dataset.view === name);
  $("welcome").hidden = Boolean(name);
  $("cancel").hidden = !optional;
  $("views").hidden = $("account").hidden = !name;
  // A way of annotating shows its section, and takes answers, only once it has its queries.
  if (current && !current.save) $(name).hidden = false;
  enableButtons(false, false);
  $("actions").hidden = !current?.save;
  document.body.dataset.view = name ?? "";
  noteLoss(null);
  current?.resume?.();
  session.serve(current ?? idle, undone.get(current));
  if (name && name !== viewInAddress()) history.pushState(null, "", `#${name}`);
  (name ? main : $("name")).focus();
  current?.open?.();
}

// From here on every request names the stream, and the oracle refuses it if it serves another.
async function identify(name) {
  const { identity } = await request("identity");
  if (stream) return;
  if (belongTo(identity)) {
    const unsent = strandedAnswers();
    const kept = unsent ? ` Not saved: ${counted(unsent, "answer")} from before. Serve that stream here again, and this tab sends what it has kept.` : "";
    $("moved").append(`This address now serves another stream, ${name}.${kept} `, button("Close", () => ($("moved").hidden = true)));
    $("moved").hidden = false;
  }
  session.resume();
}

async function start(annotator) {
  try {
    const about = await request("about");
    $("stream").textContent = about.stream;
    document.title = `${about.stream} · askwise`;
    if (about.first_screen) return showFirstScreen(about.stream, about.first_screen);
    await identify(about.stream);
    document.body.classList.toggle("file", Boolean(about.file));
    useOwnDescriptions(about.descriptions);
    allowNewLabels(about.new_labels, session);
    await offerGuidelines();
  } catch (error) {
    const needsToken = error.status === 401;
    const wrongToken = sessionStorage.getItem("token") ? "That token is not the right one." : "";
    $("welcome-error").textContent = needsToken ? wrongToken : `Cannot start: ${explain(error)}`;
    if (error.status === 503) pause(1000).then(() => stream || start(annotator));
    return show(null);
  }
  if (!annotator) return show(null);
  if (annotator !== session.annotator) Object.values(views).forEach(forget);
  // The tab keeps its own name. A new tab starts from the latest.
  for (const storage of [sessionStorage, localStorage]) storage.setItem("annotator", annotator);
  $("welcome-error").textContent = "";
  $("who").textContent = session.annotator = annotator;
  show(viewInAddress());
}

$("welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  if ($("token").value) sessionStorage.setItem("token", $("token").value);
  start($("name").value.trim());
});
addEventListener("unauthorized", () => {
  $("token-field").hidden = false;
  if (current) show(null);
});
for (const tab of $("views").children) {
  tab.addEventListener("click", () => current === views[tab.dataset.view] || show(tab.dataset.view));
}
addEventListener("popstate", () => current && current !== views[viewInAddress()] && show(viewInAddress()));
// After a click, Enter must still save.
main.addEventListener("click", ({ target, detail }) => detail && target.matches(".content summary") && target.closest(".content").focus({ preventScroll: true }));
$("undo").addEventListener("click", () => current.undo());
for (const each of ANSWER_BUTTONS) each.addEventListener("click", once(() => unseen() || current[each.id]()));
$("who").addEventListener("click", () => show(null, { optional: true }));
$("cancel").addEventListener("click", () => {
  $("name").value = session.annotator;
  show(viewInAddress());
});
$("welcome").addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !$("cancel").hidden) $("cancel").click();
});
$("open-help").addEventListener("click", () => $("help").showModal());
$("close-help").addEventListener("click", () => $("help").close());
$("help").addEventListener("close", () => main.focus());
followScore();
followErasures();
listenToKeys(() => current);

$("name").value = sessionStorage.getItem("annotator") ?? localStorage.getItem("annotator") ?? "";
start($("name").value);
