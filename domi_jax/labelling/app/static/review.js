// The view of labels that need a second look. A choice here settles the row.

import { byId, counted, make } from "./dom.js";
import { chipsOf, itemOf, displayName } from "./items.js";
import { giveLabels, labelsOf, effectiveAnswers, store } from "./store.js";

const MAX_SHOWN = 30;

const isSettled = (key) => !labelsOf(key).saved || effectiveAnswers(key).some((answer) => answer.reviewed);

// What needs review: disagreements, runs of shifted labels, and labels that the model doubts.
export function reviewCases() {
  const { disagreements = {}, contradicted = {}, shifts = [] } = store.analysis.findings;
  const disputed = new Map();
  for (const [key, answers] of Object.entries(disagreements)) {
    if (!isSettled(key)) disputed.set(key, answers.map((answer) => ({ ...answer, label: answer.text })));
  }
  for (const key in store.answers) {
    if (store.answers[key].length > 1 && labelsOf(key).labels.length > 1) disputed.set(key, effectiveAnswers(key));
  }
  const runs = shifts.map(({ warning, keys }) => ({ warning, keys: keys.filter((key) => !isSettled(key)) }));
  const inRuns = new Set(runs.flatMap(({ keys }) => keys));
  const isDoubted = (key) => !isSettled(key) && !disputed.has(key) && !inRuns.has(key) && effectiveAnswers(key).length;
  return {
    disputed: [...disputed].filter(([key]) => store.byKey.has(key)),
    runs: runs.filter(({ keys }) => keys.length),
    doubted: Object.entries(contradicted).filter(([key]) => store.byKey.has(key) && isDoubted(key)),
  };
}

let renderedState;

export function showReview(reviewRows) {
  const { disputed, runs, doubted } = reviewCases();
  const working = store.analysis.jobs.length > 0;
  const state = JSON.stringify([disputed, runs, doubted, working, store.analysis.errors.analysis]);
  if (state === renderedState) return;
  renderedState = state;
  const view = byId("review");
  const hadFocus = view.contains(document.activeElement);

  function card(key, text, offers) {
    const row = store.byKey.get(key);
    const buttons = offers.map(([label, caption]) => (
      make("button", { dir: "auto", onclick: () => store.saveError || giveLabels([{ key, label, reviewed: true }]) }, caption)
    ));
    const other = make("button", { onclick: () => reviewRows([key]) }, "Look closer, or choose another…");
    return make("div", { className: "card case" }, itemOf(row, true).element, make(
      "div",
      {},
      make("div", { className: "note" }, `${row.name}, round ${row.round}`),
      make("p", {}, ...text),
      make("div", { className: "field" }, ...buttons, other),
    ));
  }

  function section(title, explanation, cards, count = cards.length) {
    const more = count > cards.length && `${counted(count - cards.length, "more row")} will follow as you settle these.`;
    return count ? [make("h2", {}, title), make("p", { className: "note" }, explanation), ...cards, make("p", {}, more)] : [];
  }

  const parts = [
    ...section("People disagree", "Choose the right label. The next round waits until these are settled.",
      disputed.slice(0, MAX_SHOWN).map(([key, answers]) => card(
        key,
        answers.map(({ person, label }) => make("div", {}, `${person}: `, make("b", {}, displayName(label)))),
        [...new Set(answers.map(({ label }) => label))].map((label) => [label, `It is ${displayName(label)}`]),
      )), disputed.length),
    ...section("Labels that look shifted", "Correct the sheet itself, or go through its rows here.",
      runs.map(({ warning, keys }) => make("div", { className: "card" }, make("p", {}, warning),
        make("button", { onclick: () => reviewRows(keys) }, `Go through ${counted(keys.length, "row")}`)))),
    ...section("The model doubts these", "A model of the other rows clearly expects another label. It may well be the one that is wrong.",
      doubted.slice(0, MAX_SHOWN).map(([key, expected]) => {
        const [label] = labelsOf(key).labels;
        const doubt = expected === null ? "The model expects something else." : `The model expects ${displayName(expected)}.`;
        const offers = [[label, `Keep ${displayName(label)}`], ...(expected === null ? [] : [[expected, `Change to ${displayName(expected)}`]])];
        return card(key, ["Labelled ", ...chipsOf(key), ` by ${effectiveAnswers(key)[0].person}. ${doubt}`], offers);
      }), doubted.length),
  ];
  const status = working ? "The model is still checking the labels…" : store.analysis.errors.analysis;
  const nothing = [make("h2", {}, "Nothing to review"), make("p", {}, "Disagreements between people show here, and so do labels that the model clearly contradicts.")];
  view.replaceChildren(...(parts.length ? parts : nothing), make("p", { className: "note" }, status));
  if (hadFocus) view.querySelector("button")?.focus();
}
