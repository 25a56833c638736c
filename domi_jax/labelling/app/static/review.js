// The view of labels that need a second look. A choice here settles the row.

import { byId, counted, make } from "./dom.js";
import { chipsOf, itemOf, nameOf } from "./items.js";
import { give, labelsOf, standing, store } from "./store.js";

const MOST_SHOWN = 30;

const isSettled = (key) => !labelsOf(key).saved || standing(key).some((answer) => answer.reviewed);

export function cases() {
  const { disagreements = {}, contradicted = {}, shifts = [] } = store.analysis.findings;
  const disputed = new Map();
  for (const [key, answers] of Object.entries(disagreements)) {
    if (!isSettled(key)) disputed.set(key, answers.map((answer) => ({ ...answer, label: answer.text })));
  }
  for (const key in store.answers) {
    if (store.answers[key].length > 1 && labelsOf(key).labels.length > 1) disputed.set(key, standing(key));
  }
  const runs = shifts.map(({ why, keys }) => ({ why, keys: keys.filter((key) => !isSettled(key)) }));
  const inRuns = new Set(runs.flatMap(({ keys }) => keys));
  const isDoubted = (key) => !isSettled(key) && !disputed.has(key) && !inRuns.has(key) && standing(key).length;
  return {
    disputed: [...disputed].filter(([key]) => store.byKey.has(key)),
    runs: runs.filter(({ keys }) => keys.length),
    doubted: Object.entries(contradicted).filter(([key]) => store.byKey.has(key) && isDoubted(key)),
  };
}

let look;

export function showReview(lookAgain) {
  const found = cases();
  const working = store.analysis.jobs.length > 0;
  if (look === (look = JSON.stringify([found, working, store.analysis.errors.analysis]))) return;
  const { disputed, runs, doubted } = found;
  const view = byId("review");
  const hadFocus = view.contains(document.activeElement);

  function card(key, text, offers) {
    const row = store.byKey.get(key);
    const buttons = offers.map(([label, words]) => (
      make("button", { dir: "auto", onclick: () => store.failure || give([{ key, label, reviewed: true }]) }, words)
    ));
    const other = make("button", { onclick: () => lookAgain([key]) }, "Look closer, or choose another…");
    return make("div", { className: "card case" }, itemOf(row, true).element, make(
      "div",
      {},
      make("div", { className: "note" }, `${row.name}, round ${row.round}`),
      make("p", {}, ...text),
      make("div", { className: "field" }, ...buttons, other),
    ));
  }

  function section(title, about, cards, count = cards.length) {
    const more = count > cards.length && `${counted(count - cards.length, "more row")} will follow as you settle these.`;
    return count ? [make("h2", {}, title), make("p", { className: "note" }, about), ...cards, make("p", {}, more)] : [];
  }

  const parts = [
    ...section("People disagree", "Choose the right label. The next round waits until these are settled.",
      disputed.slice(0, MOST_SHOWN).map(([key, answers]) => card(
        key,
        answers.map(({ person, label }) => make("div", {}, `${person}: `, make("b", {}, nameOf(label)))),
        [...new Set(answers.map(({ label }) => label))].map((label) => [label, `It is ${nameOf(label)}`]),
      )), disputed.length),
    ...section("Labels that look shifted", "Correct the sheet itself, or go through its rows here.",
      runs.map(({ why, keys }) => make("div", { className: "card" }, make("p", {}, why),
        make("button", { onclick: () => lookAgain(keys) }, `Go through ${counted(keys.length, "row")}`)))),
    ...section("The model doubts these", "A model of the other rows clearly expects another label. It may well be the one that is wrong.",
      doubted.slice(0, MOST_SHOWN).map(([key, expected]) => {
        const [label] = labelsOf(key).labels;
        const doubt = expected === null ? "The model expects something else." : `The model expects ${nameOf(expected)}.`;
        const offers = [[label, `Keep ${nameOf(label)}`], ...(expected === null ? [] : [[expected, `Change to ${nameOf(expected)}`]])];
        return card(key, ["Labelled ", ...chipsOf(key), ` by ${standing(key)[0].person}. ${doubt}`], offers);
      }), doubted.length),
  ];
  const state = working ? "The model is still checking the labels…" : store.analysis.errors.analysis;
  const nothing = [make("h2", {}, "Nothing to review"), make("p", {}, "Disagreements between people show here, and so do labels that the model clearly contradicts.")];
  view.replaceChildren(...(parts.length ? parts : nothing), make("p", { className: "note" }, state));
  if (hadFocus) view.querySelector("button")?.focus();
}
