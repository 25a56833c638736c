// A form that starts the next round, and opens it once its rows are chosen.

import { make, redraw, sleep } from "./dom.js";
import { openRound } from "./labelling.js";
import { fault, note } from "./results.js";
import { currentView } from "./shell.js";
import { callApi, isSaved, isWorking, store, sync, update } from "./store.js";

const POLL_MS = 200;
let starting = null; // the form that has asked for a round
let failure = {}; // { form, text, revision }

async function start(form, request) {
  [starting, failure] = [form, {}];
  update({});
  try {
    await callApi("rounds", { ...request, after: store.versions.campaign });
    for (await sync(); isWorking("round"); await sync()) await sleep(POLL_MS);
    if (store.errors.round) throw new Error(store.errors.round);
    if (currentView.name === "progress") openRound();
  } catch (error) {
    failure = { form, text: `No new round: ${error.message}`, revision: store.revision };
  }
  starting = null;
  update({});
}

// `fields` come before its button, and `request()` gives the options of the round. Call `render` with every change.
export function roundForm(title, fields, action, request) {
  const [button, remarks] = [make("button", { className: "primary" }), make("div")];
  const element = make("form", { className: "card round" }, make("h3", {}, title), make("div", { className: "field" }, ...fields, button), remarks);
  element.onsubmit = (event) => {
    event.preventDefault();
    if (!starting) start(element, request());
  };

  function render({ remark = "", isPossible = true } = {}) {
    const { number } = store.rounds.at(-1);
    const isUntouched = !store.rows.some((row) => row.round === number && isSaved(row.key));
    const replacing = isPossible && isUntouched && !starting && `Round ${number} has no label yet, so the new round takes its place.`;
    const text = failure.form === element && failure.revision === store.revision && failure.text;
    button.disabled = !isPossible || Boolean(starting) || isWorking("round") || store.pending.length > 0;
    const caption = starting === element ? "Choosing the rows…" : action;
    redraw(button, caption, () => [caption]);
    redraw(remarks, [remark, replacing, text], () => [note(remark), note(replacing), fault(text)]);
  }
  return { element, render };
}
