// Helpers for the DOM and for localStorage. All text enters the page as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// localStorage may be switched off or full, so its errors are ignored. Saved labels do not need it.
export const browserStorage = {
  get(name, fallback) {
    try {
      return JSON.parse(localStorage.getItem(name)) ?? fallback;
    } catch {
      return fallback;
    }
  },
  set(name, value) {
    try {
      if (value === undefined) localStorage.removeItem(name);
      else localStorage.setItem(name, JSON.stringify(value));
    } catch {}
  },
  keysStartingWith(prefix) {
    try {
      return Object.keys(localStorage).filter((name) => name.startsWith(prefix)).sort();
    } catch {
      return [];
    }
  },
};
