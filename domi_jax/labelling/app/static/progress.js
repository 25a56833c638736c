// The view of the score and the advice, from which the next round is started.

import { byId, counted, make } from "./dom.js";
import { callApi, isSaved, loadCampaign, store, watchAnalysis } from "./store.js";

const ADVICE = { "go on": "More labels will help", stop: "You can stop here", unclear: "It is your call" };

// Sets up the form that asks for the next round.
export function prepareNextRound(onStarted) {
  const { rows, domains, budget } = store.request;
  const size = byId("size");
  if (budget) size.append(new Option("in cost, at most", "budget"));
  if (rows && domains) size.append(new Option(`rows in ${counted(domains, "new domain")}`, "both"));
  size.value = budget ? "budget" : rows && domains ? "both" : domains ? "domains" : "rows";
  const fillInUsualAmount = () => {
    byId("amount").value = { budget, both: rows, rows: rows ?? 50, domains: domains ?? 3 }[size.value];
    byId("amount").step = size.value === "budget" ? "any" : 1;
  };
  fillInUsualAmount();
  size.onchange = () => {
    fillInUsualAmount();
    showProgress();
  };
  byId("next-round").onsubmit = async (event) => {
    event.preventDefault();
    const amount = byId("amount").valueAsNumber;
    const request = size.value === "both" ? { rows: amount, domains } : { [size.value]: amount };
    const find = byId("find").hidden ? undefined : byId("find").value || undefined;
    try {
      await callApi("rounds", { ...request, find });
      await untilTheRoundIsMade();
      if (store.analysis.errors.round) return;
      await loadCampaign();
      onStarted();
    } catch (error) {
      byId("job-fault").textContent = error.message;
    }
  };
}

// Does not wait for the analysis that follows, which brings the new round's suggestions.
async function untilTheRoundIsMade() {
  store.analysis = await callApi("analysis");
  watchAnalysis();
  showProgress();
  while (store.analysis.jobs.includes("round")) await new Promise((resolve) => setTimeout(resolve, 100));
}

let renderedState;

export function showProgress() {
  const { jobs, progress, errors, findings } = store.analysis;
  const lastRound = store.rows.reduce((latest, row) => Math.max(latest, row.round), 0);
  const rows = store.rows.filter((row) => row.round === lastRound);
  const openCount = rows.filter((row) => !isSaved(row.key)).length;
  const savedCount = store.rows.filter((row) => isSaved(row.key)).length;
  byId("progress-title").textContent = openCount ? `Round ${lastRound}: ${counted(openCount, "row")} to go` : `Round ${lastRound} is done`;
  byId("progress-text").textContent = `${counted(savedCount, "row")} done in ${counted(lastRound, "round")}.`;

  const [bar, text] = byId("working").children;
  byId("working").hidden = !jobs.length;
  const step = progress ? ` (${progress[0]}: ${progress[1].toLocaleString("en")} of ${progress[2].toLocaleString("en")})` : "";
  text.textContent = `${jobs.includes("round") ? "Choosing the next rows" : "Working out the score"}…${step}`;
  if (progress) Object.assign(bar, { max: progress[2], value: progress[1] });
  else bar.removeAttribute("value");
  byId("job-fault").textContent = errors.round ? `No new round. ${errors.round}` : errors.analysis ? `No score: ${errors.analysis}` : "";
  byId("start").disabled = jobs.includes("round") || store.unsaved.length > 0;
  byId("find").hidden = store.classes.length < 2 || byId("size").value === "domains";

  const state = JSON.stringify([findings.labels, findings.scoreText, findings.adviceText, findings.classes, store.classes]);
  if (state === renderedState) return;
  renderedState = state;
  const chosen = byId("find").value;
  const suffixOf = (name) => (name === findings.toFind ? " (not learnt yet)" : "");
  byId("find").replaceChildren(
    new Option("that teach the model most", ""),
    ...store.classes.map((name) => new Option(`that are likely ${name}${suffixOf(name)}`, name, false, name === chosen)),
  );
  if (findings.scoreText) showFindings(findings);
}

function showFindings({ scores, scoreText, advice, adviceText, classes }) {
  const paragraphs = (sentences) => sentences.map((sentence) => make("p", {}, sentence));
  const tiles = scores.map(({ name, value, range }) => (
    make("div", {}, make("span", {}, name), make("b", {}, value), make("span", { className: "note" }, `probably ${range}`))
  ));
  const verdict = make("div", { className: `card advice ${advice}` }, make("h3", {}, ADVICE[advice]), ...paragraphs(adviceText));
  byId("verdict").replaceChildren(
    ...(scores.length ? [make("div", { className: "scores" }, ...tiles)] : paragraphs(scoreText)),
    ...(adviceText.length ? [verdict] : []),
  );
  const tableRow = (cells, index) => make("tr", {}, ...cells.map((cell) => make(index ? "td" : "th", {}, cell)));
  byId("details").replaceChildren(
    ...(classes.cells[1] ? [make("table", {}, ...classes.cells.map(tableRow)), make("p", { className: "note" }, classes.note)] : []),
    ...(scores.length ? [make("details", {}, make("summary", {}, "Where the score comes from"), ...paragraphs(scoreText))] : []),
  );
}
