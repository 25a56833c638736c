// The view of the score and the advice, from which the next round is started.

import { counted, make, redraw } from "./dom.js";
import { openRound } from "./labelling.js";
import { addView } from "./shell.js";
import { callApi, isSaved, isWorking, store, sync, unsavedCount } from "./store.js";

const ADVICE = { "go on": "More labels will help", stop: "You can stop here", unclear: "It is your call" };

const [title, verdict, fault] = [make("h2", { id: "progress-title" }), make("div", { id: "verdict" }), make("p", { className: "fault" })];
const amount = make("input", { id: "amount", type: "number", min: 1, value: 50, required: true, ariaLabel: "Rows" });
const start = make("button", { className: "primary" }, "Start the next round");
const form = make("form", { className: "card field", onsubmit: startRound }, "Ask for", amount, "more rows", start);

async function startRound(event) {
  event.preventDefault();
  await callApi("rounds", { rows: amount.valueAsNumber });
  do await sync();
  while (isWorking("round"));
  if (!store.errors.round) openRound();
}

function render(element) {
  if (!title.isConnected) element.append(title, verdict, form, fault);
  const { number } = store.rounds.at(-1);
  const openCount = store.rows.filter((row) => row.round === number && !isSaved(row.key)).length;
  title.textContent = openCount ? `Round ${number}: ${counted(openCount, "row")} to go` : `Round ${number} is done`;
  fault.textContent = store.errors.round ?? store.errors.analysis ?? "";
  start.disabled = isWorking("round") || unsavedCount() > 0;
  const { scoreText = [], advice, adviceText = [] } = (!store.isStale && store.findings.progress) || {};
  const sentences = [...scoreText, ADVICE[advice], ...adviceText];
  redraw(verdict, sentences, () => sentences.map((sentence) => make("p", {}, sentence)));
}

addView({ name: "progress", title: "Progress", usesFindings: true, render });
