// The labels on offer: a button and a key for each class, a search among them, or a field for numbers.

import { byId, make } from "./dom.js";
import { colourOf } from "./items.js";
import { IMPOSSIBLE, standing, store } from "./store.js";

const KEYS = [..."1234567890abcdefhijklmnopqrstvwxy"]; // G, U and Z have other work
const MOST_LISTED = 300;

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const tidy = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ");

export class Choices {
  // `choose` takes a label, and says whether it was given. `confirm` takes the suggestion.
  constructor({ choose, confirm, leave }) {
    Object.assign(this, { choose, leave, first: 0, search: byId("search"), number: byId("number") });
    this.search.addEventListener("input", () => {
      this.first = 0;
      this.show();
    });
    this.search.addEventListener("keydown", (event) => this.onSearchKey(event));
    byId("number-entry").addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.number.value.trim()) this.takeNumber();
      else confirm();
    });
  }

  labelFor(key) {
    return store.task === "classification" ? store.classes[KEYS.indexOf(key)] : undefined;
  }

  // Those that begin with the search come first. The last is a new class, unless one has that name.
  offers() {
    const typed = tidy(this.search.value);
    if (!typed) return store.classes.map((label) => ({ label }));
    const sought = plain(typed);
    const rank = (name) => (name === typed ? 0 : plain(name) === sought ? 1 : plain(name).startsWith(sought) ? 2 : 3);
    const found = store.classes.filter((name) => sought.split(" ").every((word) => plain(name).includes(word)));
    const offers = found.sort((a, b) => rank(a) - rank(b)).map((label) => ({ label }));
    const isCode = typed.length < 3; // i and I may be two classes
    const exists = found.some((name) => (isCode ? name === typed : name.toLowerCase() === typed.toLowerCase()));
    return exists || typed === IMPOSSIBLE ? offers : [...offers, { label: typed, isNew: true }];
  }

  show() {
    const numbers = store.task === "regression";
    byId("class-entry").hidden = numbers;
    byId("number-entry").hidden = !numbers;
    byId("unit").textContent = store.unit ?? "";
    if (numbers) return;
    const counts = new Map();
    for (const key in store.answers) {
      const label = standing(key)[0]?.label;
      counts.set(label, (counts.get(label) ?? 0) + 1);
    }
    const offers = this.offers();
    const look = JSON.stringify([offers, this.first, this.search.value]);
    if (look !== this.look) {
      this.look = look;
      const none = make("p", { className: "note" }, "Each class will get a button and a key here.");
      const more = make("p", { className: "note" }, "Type to find the others.");
      const buttons = offers.slice(0, MOST_LISTED).map((offer, at) => this.button(offer, at));
      byId("classes").replaceChildren(...(offers.length ? buttons : [none]), ...(offers[MOST_LISTED] ? [more] : []));
      byId("classes").querySelector(".first")?.scrollIntoView({ block: "nearest" });
    }
    byId("classes").querySelectorAll("small").forEach((small, at) => {
      small.textContent = counts.get(offers[at].label) ?? "";
    });
  }

  button({ label, isNew }, at) {
    const searching = this.search.value.trim();
    const key = searching ? at === this.first && "Enter" : KEYS[at]?.toUpperCase();
    const button = make(
      "button",
      { className: searching && at === this.first ? "first" : "", onclick: () => this.take(label) },
      key && make("kbd", {}, key),
      make("span", { dir: "auto" }, isNew ? `New class “${label}”` : label),
      make("small"),
    );
    if (!isNew) button.style.setProperty("--colour", colourOf(label));
    return button;
  }

  take(label) {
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
      this.take(offers[this.first]?.label ?? IMPOSSIBLE);
    } else if (step) {
      this.first = Math.min(Math.max(this.first + step, 0), offers.length - 1);
      this.show();
    } else if (event.key === "Escape") {
      this.search.value = "";
      this.show();
      this.leave();
    } else return;
    event.preventDefault();
  }

  takeNumber() {
    const typed = this.number.value.trim().replace("−", "-");
    let fault = "";
    if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(typed)) {
      fault = `Is that ${typed.replace(",", "")} or ${typed.replace(",", ".")}? Please type one of these.`;
    } else if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d\d?)?$/i.test(typed)) {
      fault = "Please type only a number, such as 12.5.";
    }
    byId("number-fault").textContent = fault;
    if (!fault && this.choose(typed.replace(",", "."))) this.number.value = "";
  }

  clear() {
    this.number.value = "";
    byId("number-fault").textContent = "";
  }
}
