// Starts the page, switches between its views, and says whether the labels are saved.

import { byId, counted, kept } from "./dom.js";
import { Labelling } from "./labelling.js";
import { prepareNextRound, showProgress } from "./progress.js";
import { cases, showReview } from "./review.js";
import {
  call, isOpen, loadAnswers, loadCampaign, on, sendLeftovers, store, takeAnswers, updateAnalysis, watchAnalysis,
} from "./store.js";

let view = "label";
let trouble = "";
const labelling = new Labelling((wasReview) => show(wasReview ? "review" : "progress"));

function show(name) {
  view = name;
  for (const button of document.querySelectorAll("nav button")) {
    byId(button.dataset.view).hidden = button.dataset.view !== name;
    button.ariaCurrent = button.dataset.view === name ? "page" : null;
  }
  if (name === "label") {
    labelling.update();
    labelling.focus();
  } else if (!store.waiting.length) updateAnalysis();
  update();
  if (name === "progress") byId("progress-title").focus();
}

function lookAgain(keys) {
  labelling.lookAgain(keys);
  show("label");
}

function update() {
  const { waiting, failure, refusal } = store;
  const count = waiting.reduce((sum, batch) => sum + batch.entries.length, 0);
  byId("saved").className = failure || refusal ? "failed" : count ? "waiting" : "";
  byId("saved").textContent = failure || refusal ? "Not saved" : count ? "Saving…" : "✓ All saved";
  const alarm = failure
    ? `${counted(count, "label")} could not be saved: ${failure}. This page keeps trying, and takes no more until it works.`
    : refusal ? `The last label was not saved: ${refusal}.` : trouble;
  if (byId("alarm").textContent !== alarm) byId("alarm").textContent = alarm;
  byId("alarm").hidden = !alarm;
  const doubts = Object.values(cases()).reduce((sum, each) => sum + each.length, 0);
  Object.assign(byId("review-count"), { hidden: !doubts, textContent: doubts });
  if (view === "review") showReview(lookAgain);
  if (view === "progress") showProgress();
}

// A dialog that must be answered. It gives the value of the button that was pressed.
function asked(dialog) {
  return new Promise((resolve) => {
    dialog.oncancel = (event) => event.preventDefault();
    dialog.onclose = () => resolve(dialog.returnValue);
    dialog.showModal();
  });
}

async function askName() {
  byId("name").value = store.person;
  do await asked(byId("who"));
  while (!byId("name").value.trim());
  store.person = byId("name").value.trim().replace(/\s+/g, " ").normalize("NFC");
  store.undone = [];
  kept.set("domi:person", store.person);
  byId("person").textContent = store.person;
}

async function askTask() {
  while (!store.task) {
    try {
      takeAnswers(await call("task", { task: await asked(byId("what")) }));
    } catch (error) {
      byId("what-fault").textContent = error.message;
    }
  }
}

async function refresh() {
  trouble = await loadAnswers().then(() => "", (error) => `The labels cannot be read: ${error.message}.`);
  update();
}

async function start() {
  await loadCampaign();
  document.title = `${store.name} – labelling`;
  byId("campaign-name").textContent = store.name;
  byId("person").textContent = store.person;
  byId("person").onclick = askName;
  for (const button of document.querySelectorAll("nav button")) {
    button.onclick = () => {
      if (labelling.reviewing) labelling.openRound();
      show(button.dataset.view);
      refresh();
    };
  }
  on("change", update);
  on("analysis", update);
  on("saved", () => view === "progress" && !store.waiting.length && updateAnalysis());
  addEventListener("focus", refresh);
  addEventListener("beforeunload", (event) => store.waiting.length && event.preventDefault());
  prepareNextRound(() => {
    labelling.openRound();
    show("label");
  });
  sendLeftovers();
  watchAnalysis();
  labelling.openRound();
  show(store.rows.some((row) => isOpen(row.key)) ? "label" : "progress");
  if (!store.person) await askName();
  await askTask();
  show(view);
}

start().catch((error) => {
  Object.assign(byId("alarm"), { hidden: false, textContent: `The campaign cannot be opened: ${error.message}.` });
});
