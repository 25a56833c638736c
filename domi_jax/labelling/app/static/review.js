// The view of labels that need a second look. A choice here settles the row.

import { counted, make, redraw } from "./dom.js";
import { chip, itemOf } from "./items.js";
import { reviewRows } from "./labelling.js";
import { addView } from "./shell.js";
import { Sight } from "./sight.js";
import { CANNOT_TELL, answersInReview, answersOf, displayName, giveLabels, labelsOf, store } from "./store.js";

const MAX_SHOWN = 30;

const distinctLabels = (answers) => [...new Set(answers.map(({ label }) => label))];
const isSettled = (key) => labelsOf(key).isPending || answersOf(key).some(({ reviewed }) => reviewed);

export function disputedKeys() {
  const isDisputed = (key) => {
    const others = store.findings.otherAnswers?.[key];
    if (!others && store.answers[key].length < 2) return false;
    const isOutdated = !others || (store.isStale && isSettled(key));
    const labels = distinctLabels([...answersOf(key), ...(isOutdated ? [] : others)]);
    return labels.filter((label) => label !== CANNOT_TELL).length > 1;
  };
  return Object.keys(store.answers).filter((key) => isDisputed(key) && store.byKey.has(key) && !labelsOf(key).isPending);
}

// Disagreements, runs of shifted labels, and labels that the model doubts.
function reviewCases() {
  const { contradicted = {}, shifts = [] } = store.findings;
  const disputed = disputedKeys();
  const isWaiting = (key) => store.byKey.has(key) && answersOf(key).length > 0 && !isSettled(key) && !disputed.includes(key);
  const runs = shifts.map(({ warning, keys }) => ({ warning, keys: keys.filter(isWaiting) })).filter(({ keys }) => keys.length);
  const inRuns = new Set(runs.flatMap(({ keys }) => keys));
  const isDoubted = ([key, expected]) => isWaiting(key) && !inRuns.has(key) && answersOf(key)[0].label !== expected;
  return { disputed, runs, doubted: Object.entries(contradicted).filter(isDoubted) };
}

const list = make("div");
const status = make("p", { className: "note", role: "status" });
let rowItems = new Map();
let sight = null;

function card(items, key, text, offers) {
  const row = store.byKey.get(key);
  items.set(key, rowItems.get(key)?.failed === false ? rowItems.get(key) : itemOf(row, true));
  const notice = make("p", { className: "fault", role: "alert" });
  const settle = (label) => {
    notice.textContent = sight.obstacle([{ key, label }]);
    if (!notice.textContent) giveLabels([{ key, label, reviewed: true }]);
  };
  const buttons = offers.map(([label, caption]) => make("button", { dir: "auto", onclick: () => settle(label) }, caption));
  const other = make("button", { onclick: () => reviewRows([key]) }, "Look closer, or choose another…");
  return make("div", { className: "card case" }, items.get(key).element, make(
    "div",
    {},
    make("div", { className: "note" }, `${row.name}, round ${row.round}`),
    make("p", {}, ...text),
    make("div", { className: "field" }, ...buttons, other),
    notice,
  ));
}

function disputeCard(items, key) {
  const answers = answersInReview(key);
  const lines = answers.map(({ person, label }) => make("div", {}, `${person}: `, make("b", {}, displayName(label))));
  return card(items, key, lines, distinctLabels(answers).map((label) => [label, `It is ${displayName(label)}`]));
}

function doubtCard(items, [key, expected]) {
  const [{ label, person }] = answersOf(key);
  const doubt = `The model expects ${expected === null ? "something else" : displayName(expected)}.`;
  const offers = [[label, `Keep ${displayName(label)}`], ...(expected === null ? [] : [[expected, `Change to ${displayName(expected)}`]])];
  return card(items, key, ["Labelled ", chip(label), ` by ${person}. ${doubt}`], offers);
}

function runCard({ warning, keys }) {
  const button = make("button", { onclick: () => reviewRows(keys) }, `Go through ${counted(keys.length, "row")}`);
  return make("div", { className: "card" }, make("p", {}, warning), button);
}

function section(title, explanation, cases, cardOf) {
  if (!cases.length) return [];
  const more = cases.length > MAX_SHOWN && `${counted(cases.length - MAX_SHOWN, "more row")} will follow as you settle these.`;
  const cards = cases.slice(0, MAX_SHOWN).map(cardOf);
  return [make("h2", {}, title), make("p", { className: "note" }, explanation), ...cards, make("p", {}, more)];
}

function build({ disputed, runs, doubted }, isChecking) {
  const items = new Map();
  const parts = [
    ...section("People disagree", "Choose the right label. The next round waits until these are settled.",
      disputed, (key) => disputeCard(items, key)),
    ...section("Labels that look shifted", "Correct the sheet itself, or go through its rows here.", runs, runCard),
    ...section("The model doubts these", "A model of the other rows clearly expects another label. It may well be the one that is wrong.",
      doubted, (doubt) => doubtCard(items, doubt)),
  ];
  rowItems = items;
  sight?.close();
  sight = new Sight(items);
  return parts.length ? parts : [
    make("h2", {}, isChecking ? "No disagreements" : "Nothing to review"),
    make("p", {}, "Disagreements between people show here, and so do labels that the model clearly contradicts."),
  ];
}

function render(element) {
  if (!list.isConnected) element.append(list, status);
  const cases = reviewCases();
  const keys = [...cases.disputed, ...cases.doubted.map(([key]) => key)];
  const isChecking = store.isStale && !keys.length && !cases.runs.length;
  const focusedCard = [...list.querySelectorAll(".card")].findIndex((other) => other.contains(document.activeElement));
  if (redraw(list, [cases, keys.map(answersInReview), isChecking], () => build(cases, isChecking)) && focusedCard >= 0) {
    const cards = list.querySelectorAll(".card");
    (cards[Math.min(focusedCard, cards.length - 1)]?.querySelector("button") ?? element).focus();
  }
  const failure = store.errors.analysis && `No model has checked the labels: ${store.errors.analysis}.`;
  status.textContent = store.isStale ? "The model is checking the labels…" : failure ?? "";
}

addView({
  name: "review",
  title: "Review",
  usesFindings: true,
  badge: () => Object.values(reviewCases()).reduce((sum, cases) => sum + cases.length, 0),
  enter: () => sight?.restart(),
  render,
});
