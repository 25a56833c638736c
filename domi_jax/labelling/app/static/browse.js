// The view of all labels so far. The server searches them, and sends one page at a time.

import { counted, make, redraw, sentence } from "./dom.js";
import { chip, chipsOf, itemOf } from "./items.js";
import { reviewRows } from "./labelling.js";
import { Inquiry, formatted, note, setOptions } from "./results.js";
import { addView, showView } from "./shell.js";
import { callApi, displayName, labelsOf, store, sync, update } from "./store.js";

const FILTERS = { label: "classes", person: "people", domain: "domains" };
const inquiry = new Inquiry("search");
const everything = { text: "", label: "", person: "", domain: "", page: 0 };
let query = everything;
let correctionError = "";

function refine(changes) {
  query = { ...query, page: 0, ...changes };
  correctionError = "";
  update({});
}

export function browseClass(label) {
  refine({ ...everything, label });
  showView("browse");
}

const search = make("input", { type: "text", ariaLabel: "Search", placeholder: "Search  ( / )", dir: "auto", oninput: () => refine({ text: search.value }) });
const selects = Object.fromEntries(Object.entries(FILTERS).map(([field, plural]) => (
  [field, make("select", { ariaLabel: `Which ${plural}`, onchange: (event) => refine({ [field]: event.target.value }) })]
)));
const [status, tiles, pager] = [make("div", { role: "status" }), make("div", { id: "found" }), make("div", { className: "field pager" })];

// The data's own label, if the row has one, is shown beside it and overruled with the others.
async function correct({ key, row, version }) {
  try {
    const reply = await callApi("corrections", { key, row, version });
    await sync();
    update({ dataAnswers: { [reply.key]: reply.dataAnswers } });
    reviewRows([reply.key]);
  } catch (error) {
    correctionError = error.message;
    update({});
  }
}

let items = new Map(); // of the tiles in sight, so that a new reply does not load their pictures again

function tile({ label, people, domain, row: given }, known) {
  const row = store.byKey.get(given.key) ?? given;
  const id = JSON.stringify([given.key ?? given.pictureUrl, people]);
  items.set(id, known.get(id)?.failed === false ? known.get(id) : itemOf(row, true));
  const place = row.name.startsWith(domain) ? row.name : `${domain}, ${row.name}`;
  return make(
    "div",
    { className: "label" },
    items.get(id).element,
    make("div", {}, ...(row.key && labelsOf(row.key).isPending ? chipsOf(row.key) : [chip(label)])),
    make("div", { className: "by" }, make("span", { className: "note", dir: "auto" }, people.join(", ")),
      make("button", { ariaLabel: `Correct ${row.name}`, onclick: () => correct(given) }, "Correct")),
    make("div", { className: "note", dir: "auto" }, place),
  );
}

function pageButtons(page, pages) {
  const turn = (text, to) => make("button", {
    className: "repeats",
    disabled: to < 0 || to >= pages,
    onclick: () => {
      refine({ page: to });
      search.scrollIntoView({ block: "end" });
    },
  }, text);
  return pages > 1 ? [turn("← Previous", page - 1), `Page ${formatted(page + 1)} of ${formatted(pages)}`, turn("Next →", page + 1)] : [];
}

function remark({ all, found, error, isWorking, lacksData }) {
  if (error || correctionError) return sentence(error || correctionError);
  if (all === undefined) return "Looking…";
  const count = !all ? "No row has a label yet" : found === all ? counted(all, "label") : `${formatted(found)} of ${counted(all, "label")}`;
  if (isWorking) return `${count}. Reading the data, which may have labels of its own…`;
  return lacksData ? `${count}. The data cannot be read, so any labels of its own are missing.` : `${count}.`;
}

function render(element) {
  if (!tiles.isConnected) element.append(make("div", { className: "field filters" }, search, ...Object.values(selects)), status, tiles, pager);
  const reply = inquiry.ask(query);
  const { choices, page, pages } = reply;
  for (const [field, select] of Object.entries(choices ? selects : {})) {
    const name = field === "label" ? displayName : String;
    const all = field === "label" && store.task === "regression" ? "labels" : FILTERS[field];
    setOptions(select, [["", `All ${all}`], ...choices[field].map(([value, count]) => [value, `${name(value)} (${formatted(count)})`])]);
    select.value = query[field];
  }
  if (search.value !== query.text) search.value = query.text;
  redraw(status, remark(reply), () => [note(remark(reply))]);
  const labels = (reply.labels ?? []).filter(({ row }) => !row.key || store.byKey.has(row.key));
  tiles.classList.toggle("stale", !reply.isCurrent && !reply.isWorking);
  redraw(tiles, [labels, store.pending.length, store.classes.map(({ name, key }) => [name, key])], () => {
    const known = items;
    items = new Map();
    return labels.map((label) => tile(label, known));
  });
  redraw(pager, [page, pages], () => pageButtons(page, pages));
}

function onKey(event) {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.select();
}

addView({ name: "browse", title: "Labels so far", enter: () => update({ dataAnswers: {} }), onKey, render });
