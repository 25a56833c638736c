// What the views Classes, Labels so far and Next share: replies that follow the folder, tables and forms.

import { make, sentence } from "./dom.js";
import { callApi, store, update } from "./store.js";

// The server's reply to a question. It is asked again whenever the question or the folder has changed, and
// with each poll of the folder while the server is still working on it.
export class Inquiry {
  #path;
  #last = { reply: {} }; // with its question, and the revision of the folder at the time
  #isWaiting = false;
  #hasJustReplied = false;

  constructor(path) {
    this.#path = path;
  }

  // Call it in every render. The reply `isCurrent` if it `isSameQuestion` and `isOfTheseLabels`.
  ask(body = {}) {
    const question = JSON.stringify(body);
    const { reply, ...last } = this.#last;
    const [isSameQuestion, isSameFolder] = [question === last.question, store.revision === last.revision];
    const isDue = !isSameQuestion || !isSameFolder || (reply.isWorking && !this.#hasJustReplied);
    if (isDue && !this.#isWaiting) this.#send(body, question, store.revision);
    const isOfTheseLabels = isSameFolder && !reply.isWorking && !store.pending.length;
    return { ...reply, isSameQuestion, isOfTheseLabels, isCurrent: isSameQuestion && isOfTheseLabels };
  }

  async #send(body, question, revision) {
    this.#isWaiting = true;
    const reply = await callApi(this.#path, body).catch((error) => ({ error: error.message, isWorking: !error.status }));
    this.#last = { reply, question, revision };
    this.#isWaiting = false;
    this.#hasJustReplied = true;
    update({});
    this.#hasJustReplied = false;
  }
}

export const paragraphs = (sentences = []) => sentences.map((sentence) => make("p", {}, sentence));
export const note = (text) => make("p", { className: "note" }, text);
export const fault = (text) => make("p", { className: "fault", role: "alert" }, text && sentence(text));
export const formatted = (count) => count.toLocaleString("en");

export function tableOf({ title, cells, note: text }) {
  const line = (texts, index) => make("tr", {}, ...texts.map((cell) => make(index ? "td" : "th", { dir: "auto" }, cell)));
  const table = make("table", {}, title && make("caption", {}, title), ...cells.map(line));
  return make("div", { className: "table" }, table, note(text));
}

export const numberField = (ariaLabel, value, limits = {}) => make("input", { type: "number", required: true, min: 1, ariaLabel, value, ...limits });

// Gives the select these [value, text] options, and keeps its choice if that is still among them.
export function setOptions(select, options, fallback = options[0]?.[0]) {
  const texts = JSON.stringify(options);
  if (select.dataset.options === texts) return;
  const chosen = select.options.length && options.some(([value]) => value === select.value) ? select.value : fallback;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
  select.dataset.options = texts;
}
