// Building elements. A string is always a text node, so nothing from the stream can be markup.

export const $ = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const el = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const main = document.querySelector("main");
export const hasFile = () => document.body.classList.contains("file");
export const badge = (text, kind = "") => el("span", { class: `badge ${kind}` }, text);

// So that a selection stays, and a screen reader does not say the same again.
export function replaceIfOther(node, ...children) {
  const twin = filled(node.cloneNode(), {}, children);
  if (!twin.isEqualNode(node)) node.replaceChildren(...twin.childNodes);
}

export function button(text, onClick, attributes = {}) {
  const node = el("button", { type: "button", ...attributes }, text);
  node.addEventListener("click", onClick);
  return node;
}

export function checkbox(checked, onChange) {
  const box = el("input", { type: "checkbox" });
  box.checked = checked;
  box.addEventListener("change", onChange);
  return box;
}

// Moves the focus along the checkboxes in `parent`.
export function moveFocus(parent, step) {
  const boxes = [...parent.querySelectorAll("input")];
  const at = boxes.indexOf(document.activeElement);
  boxes.at(at < 0 ? Math.min(step, 0) : (at + step) % boxes.length)?.focus();
}

export const number = (value) => value.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

let fading;
export function notify(text) {
  $("notice").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => $("notice").replaceChildren(), 6000);
}
