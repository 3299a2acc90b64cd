// Elements are built from nodes and text, never from markup, so that a name or a value cannot become any.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** An attribute that is a function listens for the event of its name. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  put(element, ...children);
  return element;
}

/** Replace an element's children. Null and false stand for none. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
}

/** Text that is the same is left alone, or a screen reader would announce it again. */
export function say(element, text) {
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

/** The same for a control, whose caret would jump. */
export function hold(control, value) {
  if (control.value !== String(value)) control.value = value;
}

/** For a button that goes when pressed: the second click of a double click would land on whatever took its place. */
export const firstClick = (act) => (event) => event.detail > 1 || act(event);
