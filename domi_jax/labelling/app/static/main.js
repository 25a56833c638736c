// Starts the page, and asks what it must know first: who is labelling, and what kind of label it is.

import { browserStorage, byId, sentence, tabStorage } from "./dom.js";
import "./views.js";
import { restorePlace } from "./labelling.js";
import { currentView, showView } from "./shell.js";
import { on, openCampaign, openRows, perform, setPerson, store } from "./store.js";

const TASK_NAMES = { classification: "classes", regression: "numbers" };

// A dialog stays open for as long as the store lacks its answer, which another tab may also give.
function renderDialogs() {
  const needed = !store.person ? byId("who") : !store.task && byId("what");
  if (needed && !needed.open) needed.showModal();
  if (store.task && byId("what").dataset.task === "") byId("what").close();
  byId("what").dataset.task = store.task ?? "";
  byId("task-name").textContent = TASK_NAMES[store.task] ?? "";
}

function prepareDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.onclose = () => {
      renderDialogs();
      currentView.enter?.();
    };
  }
  byId("person").onclick = () => {
    byId("name").value = store.person;
    byId("who").showModal();
  };
  byId("who").onsubmit = () => setPerson(byId("name").value.trim().replace(/\s+/g, " ").normalize("NFC"));
  byId("show-help").onclick = () => byId("help").showModal();
  byId("change-task").onclick = () => {
    byId("help").close();
    byId("what").showModal();
  };
  byId("what").onsubmit = async (event) => {
    event.preventDefault();
    const task = event.submitter.value;
    try {
      if (task !== store.task) await perform(`The labels are ${TASK_NAMES[task]}`, "task", { task });
      byId("what-fault").textContent = "";
      byId("what").close();
    } catch (error) {
      byId("what-fault").textContent = sentence(error.message);
    }
  };
  on("change", renderDialogs);
}

async function start() {
  await openCampaign();
  document.title = `${store.name} – labelling`;
  byId("campaign-name").textContent = store.name;
  // A new tab starts with the browser's latest person, and from then on keeps its own.
  const person = tabStorage.get("domi:person") ?? browserStorage.get("domi:person");
  if (person) setPerson(person);
  restorePlace();
  prepareDialogs();
  showView(openRows().length ? "label" : "progress");
}

start().catch((error) => {
  Object.assign(byId("alarm"), { hidden: false, textContent: `The campaign cannot be opened: ${error.message}.` });
});
