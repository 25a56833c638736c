// Whether a person has seen a row: it has loaded, and both its top and its end have been on the screen.

import { make } from "./dom.js";
import { CANNOT_TELL } from "./store.js";

export const LOOK_MS = 250; // nobody answers sooner, so an earlier press was meant for what showed before

export class Sight {
  // `items` is a Map from keys to items.
  constructor(items) {
    this.items = items;
    this.unseen = null; // once all have loaded: from each edge that was not in sight yet, to its key
    this.restart();
    // An item that loads moves those below it, so nothing counts as seen before all have loaded.
    Promise.all([...items.values()].map(({ ready }) => ready)).then(() => this.isClosed || this.watch());
  }

  watch() {
    const unseen = new Map();
    this.observer = new IntersectionObserver((entries) => {
      if (!this.unseen) this.restart();
      this.unseen = unseen;
      for (const { target, isIntersecting } of entries) if (isIntersecting) unseen.delete(target);
    });
    for (const [key, { element }] of this.items) {
      element.querySelectorAll(".edge").forEach((edge) => edge.remove());
      for (const side of ["top", "bottom"]) {
        const edge = element.appendChild(make("i", { className: `edge ${side}` }));
        unseen.set(edge, key);
        this.observer.observe(edge);
      }
    }
  }

  // What is on the screen has changed its meaning or its place.
  restart() {
    this.since = performance.now();
  }

  close() {
    this.isClosed = true;
    this.observer?.disconnect();
  }

  // Why these { key, label } cannot be given yet, or "" if they can. It scrolls to what was not seen.
  // A label that was typed cannot be a stray press, and needs no time.
  obstacle(choices, { isTyped = false } = {}) {
    if (!this.unseen) return "That is still loading.";
    if (!isTyped && performance.now() - this.since < LOOK_MS) return "That came too soon to be meant for this.";
    const keys = new Set(choices.filter(({ label }) => label !== CANNOT_TELL).map(({ key }) => key));
    if ([...keys].some((key) => this.items.get(key).failed)) return "What cannot be shown can only be marked “cannot tell”.";
    const [edge] = [...this.unseen].find(([, key]) => keys.has(key)) ?? [];
    if (!edge) return "";
    edge.scrollIntoView({ block: edge.matches(".top") ? "start" : "center" });
    this.restart();
    return "There was more to see. Look at it, and give the label again.";
  }
}
