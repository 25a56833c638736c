// What a person may want of a campaign. A goal has elements that stay, as its `lead`, its `actions` and its
// `details`, and a `render` that keeps them true.

import { counted, make, redraw, sentence } from "./dom.js";
import { Inquiry, fault, formatted, note, numberField, paragraphs, setOptions, tableOf } from "./results.js";
import { roundForm } from "./rounds.js";
import { callApi, store, sync, update } from "./store.js";

const ADVICE = { "go on": "More labels will help", stop: "You can stop here", unclear: "It is your call" };
const hasClasses = () => store.task !== "regression";
const rerender = () => update({});

const tiles = (entries) => make("div", { className: "scores" }, ...entries.map(([name, value, remark]) => (
  make("div", {}, make("span", {}, name), make("b", {}, value), make("span", { className: "note" }, remark))
)));

// Shows a result, or that it is on its way. One that is older than the labels is greyed out, and says so.
function showResult(element, { result, isCurrent, error }, working, build) {
  const waiting = make("p", { className: "waiting", role: "status" }, make("progress"), result ? `The labels have changed. ${working} again…` : `${working}…`);
  redraw(element, [result, isCurrent, error], () => {
    if (isCurrent && error) return [fault(error)];
    return [!isCurrent && waiting, result && make("div", { className: isCurrent ? "" : "stale", inert: !isCurrent }, ...build(result))];
  });
}

// What the person types holds until another figure is proposed, and for as long as they are in the field.
function propose(field, value) {
  if (field.dataset.proposed !== String(value) && field !== document.activeElement) field.value = value;
  field.dataset.proposed = value;
}

const findings = () => ({ result: store.findings.progress, isCurrent: !store.isStale, error: store.errors.analysis && `no score: ${store.errors.analysis}` });
const nothingLeft = () => store.findings.progress?.rowsLeft === 0 && !store.isStale;

function betterModel() {
  const [verdict, details, trained] = [make("div", { id: "verdict" }), make("div", { id: "details" }), make("div", { className: "card" })];
  const amount = numberField("How many", "", { step: "any" });
  const size = make("select", { ariaLabel: "Of what", onchange: rerender });
  const round = roundForm("Label more", ["Ask for", amount, size], "Start the next round", () => (
    size.value === "both" ? { rows: amount.valueAsNumber, domains: store.request.domains } : { [size.value]: amount.valueAsNumber }
  ));
  const training = new Inquiry("model");
  let attempts = 0;

  async function train() {
    await callApi("model", { start: true }).catch(() => {}); // the inquiry reports it
    attempts += 1;
    await sync();
  }

  function verdictParts({ scores, scoreText, advice, adviceText, rowsLeft }) {
    const title = rowsLeft ? ADVICE[advice] : "Every row is labelled";
    return [
      ...(scores.length ? [tiles(scores.map(({ name, value, range }) => [name, value, `probably ${range}`]))] : paragraphs(scoreText)),
      adviceText.length > 0 && make("div", { className: `card advice ${advice}` }, make("h3", {}, title), ...paragraphs(adviceText)),
    ];
  }

  function detailParts({ scores, scoreText, classes }) {
    return [
      classes.cells.length > 1 && tableOf(classes),
      scores.length > 0 && make("details", {}, make("summary", {}, "Where the score comes from"), ...paragraphs(scoreText)),
    ];
  }

  function trainedParts({ sentences, files, error, isWorking, isStale }) {
    const isThere = sentences && !isWorking;
    const about = "Trains a model on all labels, for other data. It replaces the one in the campaign's folder.";
    return [
      make("h3", {}, "Keep the model"),
      ...(!isThere ? [note(about)] : isStale ? [note(`${sentences[0]} It is out of date, since the campaign has changed.`)] : paragraphs(sentences)),
      make("div", { className: "field" },
        make("button", { ariaDisabled: Boolean(isWorking), onclick: train }, isWorking ? "Training…" : isThere ? "Train it again" : "Train the model"),
        isThere && !isStale && make("a", { href: files["model.safetensors"], download: "model.safetensors" }, "Download the model")),
      fault(!isStale && !isWorking && error),
    ];
  }

  function render() {
    const { rows, domains, budget } = store.request;
    const sizes = [["rows", "more rows"], ["domains", "whole domains (sources)"]];
    if (budget) sizes.push(["budget", "in cost, at most"]);
    if (rows && domains) sizes.push(["both", `rows in ${counted(domains, "new domain")}`]);
    setOptions(size, sizes, budget ? "budget" : rows && domains ? "both" : domains ? "domains" : "rows");
    propose(amount, { budget, both: rows, rows: rows ?? 50, domains: domains ?? 3 }[size.value]);
    amount.step = size.value === "budget" ? "any" : 1;
    showResult(verdict, findings(), "Working out the score", verdictParts);
    const current = !store.isStale && store.findings.progress;
    redraw(details, current, () => (current ? detailParts(current) : []));
    round.element.hidden = nothingLeft();
    round.render();
    const model = training.ask({ attempts, jobs: store.jobs.includes("model") });
    redraw(trained, [model.sentences, model.error, model.isWorking, model.isStale], () => trainedParts(model));
  }
  const about = "the rows that teach it most";
  return { name: "model", title: "A better model", about, usesFindings: true, lead: [verdict], actions: [round.element, trained], details: [details], render };
}

function rareClass() {
  const table = make("div");
  const amount = numberField("How many", 50);
  const wanted = make("select", { ariaLabel: "Which class", required: true });
  const round = roundForm("Look for a class", ["Ask for", amount, "rows like", wanted], "Start the next round", () => (
    { rows: amount.valueAsNumber, find: wanted.value }
  ));

  function render() {
    const { toFind, classes } = store.findings.progress ?? {};
    const names = classes?.cells.slice(1).map(([name]) => name).reverse() ?? store.classes.map(({ name }) => name);
    setOptions(wanted, names.map((name) => [name, name === toFind ? `${name} (not learnt yet)` : name]), toFind ?? names[0]);
    const remark = nothingLeft() ? "No row is left to label." : names.length ? "The class needs at least one label." : "There is no class yet.";
    round.render({ remark, isPossible: names.length > 0 && !nothingLeft() });
    showResult(table, findings(), "Working out each class's recall", (result) => [result.classes.cells.length > 1 && tableOf(result.classes)]);
  }
  const about = "more rows of one class";
  return { name: "find", title: "A rare class", about, usesFindings: true, isOffered: hasClasses, lead: [], actions: [round.element], details: [table], render };
}

function counts() {
  const [summary, details, needs, unit] = [make("div"), make("div"), make("p", { role: "status" }), make("span")];
  const precision = numberField("Precision", "", { min: 0, step: "any", required: false, oninput: rerender });
  const scope = make("select", { ariaLabel: "Where", onchange: rerender }, new Option("overall", ""), new Option("in each domain", "each"));
  const amount = numberField("How many", "");
  const round = roundForm("Label random rows", ["Ask for", amount, "random rows"], "Start the next round", () => (
    { rows: amount.valueAsNumber, random: true, evenly: Boolean(scope.value) }
  ));
  const wish = make("div", { className: "wish" }, note("How precise should the figures be?"), make("div", { className: "field" }, "±", precision, unit, scope), needs);
  round.element.firstChild.after(wish);
  const inquiry = new Inquiry("counts");

  function detailParts({ overall, files, caption, byDomain }) {
    const narrow = make("source", { media: "(max-width: 46rem)", srcset: files["counts-narrow.png"] });
    return [
      overall && tableOf(overall),
      make("p", {}, make("a", { href: files["counts.csv"], download: "counts.csv" }, "Download the figures of all domains as CSV")),
      make("figure", {}, make("picture", {}, narrow, make("img", { src: files["counts.png"], alt: caption })), make("figcaption", { className: "note" }, caption)),
      ...byDomain.map((table) => make("details", {}, make("summary", {}, table.title), tableOf({ ...table, title: "" }))),
    ];
  }

  function needsText({ labelsNeeded: labels, isCurrent }, isWished) {
    if (!isWished) return "Type a precision to see how many labels it takes.";
    if (!isCurrent) return "…";
    if (labels === null) return "The labels so far do not show how many that takes. A further round will.";
    return labels ? `That takes about ${counted(labels, "more random label")}.` : "The labels so far are enough for that.";
  }

  function render() {
    propose(precision, hasClasses() ? 5 : "");
    precision.max = hasClasses() ? 50 : "";
    unit.textContent = hasClasses() ? "points" : store.unit;
    const isWished = precision.valueAsNumber > 0 && precision.validity.valid;
    const scale = hasClasses() || store.unit === "%" ? 100 : 1;
    const reply = inquiry.ask({ precision: isWished ? precision.valueAsNumber / scale : null, eachDomain: Boolean(scope.value) });
    const { sentences, tooFew, overall, files, caption, byDomain, error } = reply;
    const result = tooFew ? [`There are no counts yet: ${tooFew}.`] : sentences;
    showResult(summary, { result, isCurrent: reply.isOfTheseLabels, error }, "Counting", paragraphs);
    const figures = reply.isOfTheseLabels && sentences && { overall, files, caption, byDomain };
    redraw(details, figures, () => (figures ? detailParts(figures) : []));
    wish.hidden = !sentences;
    needs.textContent = needsText(reply, isWished);
    if (reply.isCurrent) propose(amount, reply.labelsNeeded || reply.labelsToAsk || 100);
    round.element.hidden = !result || reply.isExact;
    round.render();
  }
  const about = "how much of what, and where";
  return { name: "counts", title: "Counts", about, lead: [summary], actions: [round.element], details: [details], render };
}

// The greatest share of the accepted predictions that may be wrong.
export let wrongShare = 0.05;

function checkedPredictions() {
  const summary = make("div");
  const percent = numberField("Percent that may be wrong", 100 * wrongShare, { min: 0.1, max: 50, step: "any" });
  percent.onchange = () => {
    if (percent.validity.valid) wrongShare = +(percent.valueAsNumber / 100).toFixed(6);
    else percent.value = +(100 * wrongShare).toFixed(4);
    rerender();
  };
  const bound = make("p", { className: "bound" }, "At most ", percent, " % of the accepted predictions may be wrong.");
  const [toCheck, toReview] = [numberField("How many to check", ""), numberField("How many to review", "")];
  const request = (kind, field) => () => ({ with: kind, rows: field.valueAsNumber, error: wrongShare });
  const check = roundForm("Accept more", ["Check", toCheck, "random rows that the model is sure of"], "Start the check", request("check", toCheck));
  const review = roundForm("Review the rest", ["Label the", toReview, "least sure rows"], "Start the review", request("review", toReview));
  const inquiry = new Inquiry("predictions");

  function summaryParts({ answered, accepted, toReview: left, sentences, noModel, noBound }) {
    if (!sentences) return paragraphs([sentence(noBound ?? `There are no predictions yet: ${noModel}`)]);
    const figures = [["labelled", answered], ["accepted", accepted], ["to review", left]];
    const hint = left > accepted && note("To have more accepted, choose “A better model” first, or allow more to be wrong.");
    return [tiles(figures.map(([name, count]) => [name, formatted(count), `${Math.round((100 * count) / (answered + accepted + left))}% of all`])), ...paragraphs(sentences), hint];
  }

  function render() {
    const reply = inquiry.ask({ error: wrongShare });
    const { answered, accepted, toReview: left, checks, sentences, noModel, noBound, isCurrent, error } = reply;
    const result = reply.isSameQuestion && (sentences || noModel || noBound) && { answered, accepted, toReview: left, sentences, noModel, noBound };
    showResult(summary, { result, isCurrent, error }, "Predicting", summaryParts);
    if (isCurrent && sentences) {
      propose(toCheck, checks);
      propose(toReview, Math.min(left, 100));
    }
    check.element.hidden = !(result && checks);
    review.element.hidden = !(result && left);
    check.render({ remark: "Their labels show how often the model is wrong, so that it can vouch for more.", isPossible: isCurrent });
    review.render({ isPossible: isCurrent });
  }
  const about = "a sound label for every row";
  return { name: "check", title: "Checked predictions", about, isOffered: hasClasses, lead: [bound, summary], actions: [check.element, review.element], details: [], render };
}

export const GOALS = [betterModel(), rareClass(), counts(), checkedPredictions()];
