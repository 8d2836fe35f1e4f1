// The keyboard. A button with `data-key` is pressed by that key. The rest goes to the first of these that has a
// use for it: the `picker` on show, the form that has the focus, and the view. They may have the methods `enter`,
// `escape`, `arrow`, `space`, `digit`, `search`, and `typeAhead`, which says whether it has moved the focus to a search box.
// The view's `scroll` gets Up and Down first, while no label has the focus.
// `choose` takes a digit even from that box.

export const DIGITS = 9;
const ARROWS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };
const FIELDS = "input:not([type=checkbox], [type=radio]), textarea, select";

const forms = new WeakMap(); // by their nodes

export const sendKeysTo = (form) => forms.set(form.node, form);
const formAround = (node) => node && (forms.get(node) ?? formAround(node.parentNode));

// A letter, digit or sign, or the start of an accented or composed one.
const isText = ({ key, altKey }) => !altKey && /^([^ /?]|Dead|Process)$/u.test(key);

// By position too, since some layouts need Shift for a digit.
export const digitOf = ({ key, code }) => /^Digit([1-9])$/.exec(code)?.[1] ?? /^[1-9]$/.exec(key)?.[0];

function browserWantsArrow({ key, target, altKey }) {
  if (target.matches(".find")) return altKey || /Left|Right/.test(key);
  const scrolls = target.tabIndex === 0 && target.scrollHeight > target.clientHeight;
  return altKey || target.matches(`${FIELDS}, [type=radio]`) || (scrolls && !target.matches("input, button"));
}

function shortcut({ key, code }) {
  const letter = /^[a-z?]$/i.test(key) ? key : code.replace("Key", ""); // Alt changes a Mac's letters
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === letter.toLowerCase());
  return button && !button.closest("[hidden]") ? () => button.click() : null;
}

function action(event, view) {
  const { key, target, altKey } = event;
  const form = formAround(target);
  const use = (name, ...given) => {
    const user = [(form ?? view).picker?.keys, form, view].find((each) => each?.[name]);
    return user && (() => user[name](...given));
  };
  if (key === "Enter") return target.matches("a, button, summary, textarea, form *") ? null : use("enter");
  if (key === "Escape") return use("escape");
  if (key in ARROWS) {
    if (browserWantsArrow(event)) return null;
    const move = use("arrow", ARROWS[key]);
    const mayScroll = view.scroll && /Up|Down/.test(key) && !target.matches("[type=checkbox]") && !target.value;
    return mayScroll ? () => view.scroll(ARROWS[key]) || move?.() : move;
  }
  if (key === " " && target.matches(".find")) return use("space");
  if (altKey) return shortcut(event);
  const chosen = /^[1-9]$/.test(key) && use("choose", key - 1);
  if (target.matches(FIELDS)) return target.matches(".find") ? chosen : null;
  if (chosen) return chosen;
  if (key === "/") return use("search");
  if (isText(event) && use("typeAhead", event)?.()) return null; // the browser then types the key into the box
  if (digitOf(event)) return use("digit", digitOf(event) - 1);
  // In a form, a letter may be the start of a label's name.
  return form && isText(event) ? null : shortcut(event);
}

// Safari ends the composition before the Enter that confirms it, which only the old code then tells.
const isComposing = ({ isComposing, key, keyCode }) => isComposing || (key === "Enter" && keyCode === 229);

export function listenToKeys(currentView) {
  addEventListener("keydown", (event) => {
    const view = currentView();
    if (!view || document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || isComposing(event)) return;
    const act = action(event, view);
    if (!act) return;
    event.preventDefault();
    // A key that is held down must not answer queries unseen.
    if (!event.repeat || event.key in ARROWS) act();
  });
}
