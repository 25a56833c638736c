// Helpers for the DOM and the browser's storage. All text enters the page as text, never as markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.filter((child) => child || child === 0);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

const drawnStates = new WeakMap();

// Fills the element with `build()`, unless it shows that `state` already. Returns whether it did.
export function redraw(element, state, build) {
  const text = JSON.stringify([state]);
  if (drawnStates.get(element) === text) return false;
  drawnStates.set(element, text);
  element.replaceChildren(...present(build()));
  return true;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Storage may be switched off or full, so its errors are ignored. Saved labels do not need it.
function jsonStorage(kind) {
  const attempt = (action, fallback) => {
    try {
      return action(window[kind]) ?? fallback;
    } catch {
      return fallback;
    }
  };
  return {
    get: (name, fallback) => attempt((storage) => JSON.parse(storage.getItem(name)), fallback),
    set: (name, value) => attempt((storage) => storage.setItem(name, JSON.stringify(value))),
    remove: (name) => attempt((storage) => storage.removeItem(name)),
    names: (prefix) => attempt((storage) => Object.keys(storage).filter((name) => name.startsWith(prefix)).sort(), []),
  };
}

export const browserStorage = jsonStorage("localStorage"); // shared by all tabs
export const tabStorage = jsonStorage("sessionStorage");
