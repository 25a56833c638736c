// The view that asks what the person wants, and from which all labels and predictions are downloaded.

import { browserStorage, counted, make, redraw, sentence, sleep } from "./dom.js";
import { GOALS, wrongShare } from "./goals.js";
import { openRound } from "./labelling.js";
import { fault, note } from "./results.js";
import { disputedKeys } from "./review.js";
import { addView, showView } from "./shell.js";
import { callApi, isSaved, store, sync, update } from "./store.js";

const POLL_MS = 500;

const [heading, choices, panel] = [make("div"), make("div", { id: "goals", role: "group", ariaLabel: "What do you want?" }), make("div", { id: "goal" })];
const downloads = make("div", { id: "download", className: "card" });
let chosen = null;
let download = {}; // { isWorking, error, remark }

function currentGoal() {
  chosen ??= browserStorage.get(`domi:${store.id}:goal`, "");
  return GOALS.find(({ name, isOffered }) => name === chosen && isOffered?.() !== false) ?? GOALS[0];
}

// Counts and predictions would wait behind an analysis that they do not show.
function choose(name) {
  chosen = name;
  browserStorage.set(`domi:${store.id}:goal`, name);
  update({ wantsFindings: Boolean(currentGoal().usesFindings) });
  sync();
}

function headingParts({ number, purpose }, openCount, disputes) {
  const title = openCount ? `Round ${number}: ${counted(openCount, "row")} to go` : `Round ${number} is done`;
  const toReview = make("button", { className: "primary", onclick: () => showView("review") }, "Go to Review");
  return [
    make("div", { className: "field" }, make("h2", { id: "progress-title" }, title),
      purpose && make("span", { className: "note" }, `It ${openCount ? "is" : "was"} ${purpose}.`),
      openCount > 0 && make("button", { onclick: () => openRound(number) }, "Go on labelling")),
    disputes > 0 && make("div", { className: "card advice" }, make("p", {}, `The labels of ${counted(disputes, "row")} disagree. Settle that first.`), toReview),
  ];
}

// Waits for a table of the labels as they are now, so that no file is out of date when it is made.
async function downloadAll() {
  if (download.isWorking) return;
  download = { isWorking: true };
  update({});
  try {
    let reply;
    while ((reply = await callApi("predictions", { error: wrongShare })).isWorking || store.pending.length) await sleep(POLL_MS);
    if (reply.error) throw new Error(reply.error);
    make("a", { href: reply.files["labels-and-predictions.csv"], download: "labels-and-predictions.csv" }).click();
    const remark = reply.noModel ? `The file has only the labels, since there is no model yet: ${reply.noModel}` : reply.noBound;
    download = { remark: remark && sentence(remark) };
  } catch (error) {
    download = { error: error.message };
  }
  update({});
}

function downloadParts() {
  const accepted = store.task === "regression" ? "A predicted number comes with its 90% interval."
    : `It also says which predictions are accepted, if at most ${+(100 * wrongShare).toFixed(3)}% of those may be wrong.`;
  return [
    make("h3", {}, "All labels and predictions"),
    note(`A table with a line for every row. It says whether a person or the model gave the label. ${accepted}`),
    make("button", { ariaDisabled: Boolean(download.isWorking), onclick: downloadAll }, download.isWorking ? "Making the table…" : "Download as CSV"),
    note(download.remark),
    fault(download.error),
  ];
}

function render(element) {
  if (!panel.isConnected) element.append(heading, make("h3", {}, "What do you want?"), choices, panel);
  const [round, goal] = [store.rounds.at(-1), currentGoal()];
  const openCount = store.rows.filter((row) => row.round === round.number && !isSaved(row.key)).length;
  const disputes = disputedKeys().length;
  redraw(heading, [round, openCount, disputes], () => headingParts(round, openCount, disputes));
  const offered = GOALS.filter(({ isOffered }) => isOffered?.() !== false);
  redraw(choices, offered.map(({ name }) => name), () => offered.map(({ name, title, about }) => (
    make("button", { className: "option", value: name, onclick: () => choose(name) }, make("b", {}, title), about)
  )));
  for (const button of choices.children) button.ariaPressed = button.value === goal.name;
  redraw(panel, goal.name, () => [
    make("div", { className: "lead" }, ...goal.lead),
    make("div", { className: "actions" }, ...goal.actions, downloads),
    make("div", { className: "details" }, ...goal.details),
  ]);
  goal.render();
  redraw(downloads, [download, wrongShare, store.task], downloadParts);
}

addView({ name: "progress", title: "Next", enter: () => choose(currentGoal().name), render });
