// Starts the page, switches between its views, and says whether the labels are saved.

import { byId, counted, browserStorage } from "./dom.js";
import { LabelView } from "./labelling.js";
import { prepareNextRound, showProgress } from "./progress.js";
import { reviewCases, showReview } from "./review.js";
import {
  callApi, isOpen, loadAnswers, loadCampaign, on, sendLeftovers, setAnswers, store, updateAnalysis, watchAnalysis,
} from "./store.js";

let view = "label";
let loadError = "";
const labelView = new LabelView((wasReview) => showView(wasReview ? "review" : "progress"));

function showView(name) {
  view = name;
  for (const button of document.querySelectorAll("nav button")) {
    byId(button.dataset.view).hidden = button.dataset.view !== name;
    button.ariaCurrent = button.dataset.view === name ? "page" : null;
  }
  if (name === "label") {
    labelView.update();
    labelView.focus();
  } else if (!store.unsaved.length) updateAnalysis();
  update();
  if (name === "progress") byId("progress-title").focus();
}

function reviewRows(keys) {
  labelView.reviewRows(keys);
  showView("label");
}

function update() {
  const { unsaved, saveError, rejection } = store;
  const count = unsaved.reduce((sum, batch) => sum + batch.entries.length, 0);
  byId("saved").className = saveError || rejection ? "failed" : count ? "waiting" : "";
  byId("saved").textContent = saveError || rejection ? "Not saved" : count ? "Saving…" : "✓ All saved";
  const alarm = saveError
    ? `${counted(count, "label")} could not be saved: ${saveError}. This page keeps trying, and takes no more until it works.`
    : rejection ? `The last label was not saved: ${rejection}.` : loadError;
  if (byId("alarm").textContent !== alarm) byId("alarm").textContent = alarm;
  byId("alarm").hidden = !alarm;
  const toReview = Object.values(reviewCases()).reduce((sum, list) => sum + list.length, 0);
  Object.assign(byId("review-count"), { hidden: !toReview, textContent: toReview });
  if (view === "review") showReview(reviewRows);
  if (view === "progress") showProgress();
}

// Shows a dialog that cannot be cancelled, and resolves to the value of the pressed button.
function showDialog(dialog) {
  return new Promise((resolve) => {
    dialog.oncancel = (event) => event.preventDefault();
    dialog.onclose = () => resolve(dialog.returnValue);
    dialog.showModal();
  });
}

async function askName() {
  byId("name").value = store.person;
  do await showDialog(byId("who"));
  while (!byId("name").value.trim());
  store.person = byId("name").value.trim().replace(/\s+/g, " ").normalize("NFC");
  store.undoStack = [];
  browserStorage.set("domi:person", store.person);
  byId("person").textContent = store.person;
}

async function askTask() {
  while (!store.task) {
    try {
      setAnswers(await callApi("task", { task: await showDialog(byId("what")) }));
    } catch (error) {
      byId("what-fault").textContent = error.message;
    }
  }
}

async function refresh() {
  loadError = await loadAnswers().then(() => "", (error) => `The labels cannot be read: ${error.message}.`);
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
      if (labelView.reviewing) labelView.openRound();
      showView(button.dataset.view);
      refresh();
    };
  }
  on("change", update);
  on("analysis", update);
  on("saved", () => view === "progress" && !store.unsaved.length && updateAnalysis());
  addEventListener("focus", refresh);
  addEventListener("beforeunload", (event) => store.unsaved.length && event.preventDefault());
  prepareNextRound(() => {
    labelView.openRound();
    showView("label");
  });
  sendLeftovers();
  watchAnalysis();
  labelView.openRound();
  showView(store.rows.some((row) => isOpen(row.key)) ? "label" : "progress");
  if (!store.person) await askName();
  await askTask();
  showView(view);
}

start().catch((error) => {
  Object.assign(byId("alarm"), { hidden: false, textContent: `The campaign cannot be opened: ${error.message}.` });
});
