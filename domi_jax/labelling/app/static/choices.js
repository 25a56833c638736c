// The labels on offer: a button for each class, a search among them, or a field for a number.
// The server reads whatever is typed, so that the page and the sheets follow one rule.

import { byId, make, redraw, sentence } from "./dom.js";
import { colourOf } from "./items.js";
import { callApi, displayName, store } from "./store.js";

const MAX_LISTED = 300;
// A reading is this with what the server made of the text: { offers, isCertain, fault }. An offer is
// { label, isNew }.
const NOTHING_TYPED = { text: "", offers: [], highlighted: 0, isAsking: false };

export class Choices {
  search = byId("search");
  number = byId("number");
  reading = NOTHING_TYPED;

  // `choose(label, how)` gives that label, and returns whether it could. `confirm()` accepts the model's
  // suggestion. `leave()` hands the focus back to the rows.
  constructor({ choose, confirm, leave }) {
    Object.assign(this, { choose, leave });
    this.search.oninput = () => this.read();
    this.number.oninput = () => this.set(NOTHING_TYPED);
    byId("number-entry").onsubmit = (event) => {
      event.preventDefault();
      if (this.typedNumber) this.submit();
      else confirm();
    };
  }

  get isNumber() {
    return store.task === "regression";
  }

  get field() {
    return this.isNumber ? this.number : this.search;
  }

  get typedNumber() {
    return this.number.value.trim();
  }

  // Whether a class other than `except` starts with the character, which then cannot act as a key.
  startsName(character, except) {
    if (character.length > 1 || character === "/") return false;
    return store.classes.some(({ name }) => name !== except && name.toLowerCase().startsWith(character.toLowerCase()));
  }

  // The character of the current key press follows `start` into the field.
  startTyping(start) {
    this.field.value += start;
    this.field.focus();
  }

  set(reading) {
    this.reading = reading;
    this.render();
  }

  clear() {
    this.search.value = this.number.value = "";
    this.set(NOTHING_TYPED);
  }

  // Resolves to whether `reading` is now that of the field's text.
  async read() {
    const text = this.field.value.trim();
    if (text === this.reading.text && !this.reading.fault) return true;
    const reply = text ? await callApi("reading", { text }).catch((error) => ({ fault: error.message })) : {};
    if (text !== this.field.value.trim()) return false;
    if (text !== this.reading.text || this.reading.fault) this.set({ ...NOTHING_TYPED, ...reply, text });
    return true;
  }

  // Enter gives a certain reading, or one that was picked by the arrows. Any other it first asks about.
  async submit() {
    const { isAsking } = this.reading;
    if (!await this.read()) return;
    const { offers, highlighted, isCertain } = this.reading;
    if (!offers.length) return;
    if (isCertain || (isAsking && this.reading.isAsking && !this.isNumber)) this.pick(offers[highlighted].label);
    else this.set({ ...this.reading, isAsking: true });
  }

  pick(label) {
    if (this.choose(label, { isTyped: Boolean(this.reading.text) })) this.leave();
  }

  onSearchKey(event) {
    if (event.isComposing) return;
    const { offers, highlighted } = this.reading;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter") this.submit();
    else if (step && offers.length) {
      this.set({ ...this.reading, highlighted: Math.min(Math.max(highlighted + step, 0), offers.length - 1), isAsking: true });
    } else if (event.key === "Escape") {
      this.clear();
      this.leave();
    } else return;
    event.preventDefault();
  }

  onNumberKey(event) {
    if (event.key === "Escape") this.clear();
  }

  question() {
    const { text, offers, highlighted, isAsking, isCertain, fault } = this.reading;
    if (fault) return sentence(fault);
    if (!isAsking || isCertain) return "";
    if (this.isNumber) return `Is that ${offers.map(({ label }) => label).join(" or ")}?`;
    const { label, isNew } = offers[highlighted];
    return isNew ? `“${text}” is no class yet. Enter adds it.` : `Did you mean “${label}”? Enter says yes.`;
  }

  render() {
    const { text, offers, highlighted, isAsking } = this.reading;
    this.search.hidden = this.isNumber;
    byId("number-entry").hidden = !this.isNumber;
    byId("unit").textContent = store.unit ?? "";
    redraw(byId("question"), this.question(), () => [this.question()]);
    const classes = this.isNumber ? [] : store.classes.map(({ name, key }) => ({ label: name, key }));
    const listed = text && (isAsking || !this.isNumber) ? offers.map((offer, index) => ({ ...offer, key: index === highlighted && !this.isNumber && "Enter" })) : classes;
    const note = listed[MAX_LISTED] ? "Type to find the others." : !listed.length && !text && !this.isNumber && "Each class will get a button here.";
    const build = () => [...listed.slice(0, MAX_LISTED).map((offer) => this.button(offer)), make("p", { className: "note" }, note)];
    if (redraw(byId("offers"), [listed, note], build)) byId("offers").querySelector(".first")?.scrollIntoView({ block: "nearest" });
    const counts = new Map(store.classes.map(({ name, count }) => [name, count]));
    byId("offers").querySelectorAll("small").forEach((small, index) => {
      small.textContent = counts.get(listed[index].label) || "";
    });
  }

  button({ label, key, isNew }) {
    const button = make(
      "button",
      { className: key === "Enter" ? "first" : "", onclick: () => this.pick(label) },
      key && make("kbd", {}, key),
      make("span", { dir: "auto" }, isNew ? `New class “${label}”` : displayName(label)),
      make("small"),
    );
    if (!isNew) button.style.setProperty("--colour", colourOf(label));
    return button;
  }
}
