// The labels on offer: a button and a key for each class, a search among them, or a field for numbers.

import { byId, make } from "./dom.js";
import { colourOf } from "./items.js";
import { IMPOSSIBLE, effectiveAnswers, store } from "./store.js";

const SHORTCUTS = [..."1234567890abcdefhijklmnopqrstvwxy"]; // G, U and Z are shortcuts of the view
const MAX_LISTED = 300;

// Without accents or case, for the search.
const foldText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const normalized = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ");

export class Choices {
  // `choose(label)` gives that label, and returns whether it could. `confirm()` accepts the model's
  // suggestion. `leave()` hands the focus back to the rows.
  constructor({ choose, confirm, leave }) {
    Object.assign(this, { choose, leave, highlighted: 0, search: byId("search"), number: byId("number") });
    this.search.addEventListener("input", () => {
      this.highlighted = 0;
      this.show();
    });
    this.search.addEventListener("keydown", (event) => this.onSearchKey(event));
    byId("number-entry").addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.number.value.trim()) this.submitNumber();
      else confirm();
    });
  }

  classOfShortcut(key) {
    return store.task === "classification" ? store.classes[SHORTCUTS.indexOf(key)] : undefined;
  }

  // The classes that match the search, the closest first, and last a new class of the typed name.
  offers() {
    const typed = normalized(this.search.value);
    if (!typed) return store.classes.map((label) => ({ label }));
    const query = foldText(typed);
    const rank = (name) => {
      if (name === typed) return 0;
      if (foldText(name) === query) return 1;
      return foldText(name).startsWith(query) ? 2 : 3;
    };
    const matches = store.classes.filter((name) => query.split(" ").every((word) => foldText(name).includes(word)));
    const offers = matches.sort((a, b) => rank(a) - rank(b)).map((label) => ({ label }));
    const isCode = typed.length < 3; // i and I may be two classes
    const exists = matches.some((name) => (isCode ? name === typed : name.toLowerCase() === typed.toLowerCase()));
    return exists || typed === IMPOSSIBLE ? offers : [...offers, { label: typed, isNew: true }];
  }

  show() {
    const isRegression = store.task === "regression";
    byId("class-entry").hidden = isRegression;
    byId("number-entry").hidden = !isRegression;
    byId("unit").textContent = store.unit ?? "";
    if (isRegression) return;
    const counts = new Map();
    for (const key in store.answers) {
      const label = effectiveAnswers(key)[0]?.label;
      counts.set(label, (counts.get(label) ?? 0) + 1);
    }
    const offers = this.offers();
    const state = JSON.stringify([offers, this.highlighted, this.search.value]);
    if (state !== this.renderedState) {
      this.renderedState = state;
      const emptyNote = make("p", { className: "note" }, "Each class will get a button and a key here.");
      const moreNote = make("p", { className: "note" }, "Type to find the others.");
      const buttons = offers.slice(0, MAX_LISTED).map((offer, index) => this.button(offer, index));
      byId("classes").replaceChildren(...(offers.length ? buttons : [emptyNote]), ...(offers[MAX_LISTED] ? [moreNote] : []));
      byId("classes").querySelector(".first")?.scrollIntoView({ block: "nearest" });
    }
    byId("classes").querySelectorAll("small").forEach((small, index) => {
      small.textContent = counts.get(offers[index].label) ?? "";
    });
  }

  button({ label, isNew }, index) {
    const searching = this.search.value.trim();
    const key = searching ? index === this.highlighted && "Enter" : SHORTCUTS[index]?.toUpperCase();
    const button = make(
      "button",
      { className: searching && index === this.highlighted ? "first" : "", onclick: () => this.chooseClass(label) },
      key && make("kbd", {}, key),
      make("span", { dir: "auto" }, isNew ? `New class “${label}”` : label),
      make("small"),
    );
    if (!isNew) button.style.setProperty("--colour", colourOf(label));
    return button;
  }

  chooseClass(label) {
    if (!this.choose(label)) return;
    this.search.value = "";
    this.show();
    this.leave();
  }

  onSearchKey(event) {
    if (event.isComposing) return;
    const offers = this.offers();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && this.search.value.trim()) {
      this.chooseClass(offers[this.highlighted]?.label ?? IMPOSSIBLE);
    } else if (step) {
      this.highlighted = Math.min(Math.max(this.highlighted + step, 0), offers.length - 1);
      this.show();
    } else if (event.key === "Escape") {
      this.search.value = "";
      this.show();
      this.leave();
    } else return;
    event.preventDefault();
  }

  submitNumber() {
    const typed = this.number.value.trim().replace("−", "-");
    let error = "";
    if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(typed)) {
      error = `Is that ${typed.replace(",", "")} or ${typed.replace(",", ".")}? Please type one of these.`;
    } else if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d\d?)?$/i.test(typed)) {
      error = "Please type only a number, such as 12.5.";
    }
    byId("number-fault").textContent = error;
    if (!error && this.choose(typed.replace(",", "."))) this.number.value = "";
  }

  clear() {
    this.number.value = "";
    byId("number-fault").textContent = "";
  }
}
