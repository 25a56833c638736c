// What surrounds every view: the tabs, the state of saving, the work in the background, and the last action.

import { byId, counted, make, redraw } from "./dom.js";
import { itemOf } from "./items.js";
import { canUndo, on, store, sync, undo, unsavedCount, update } from "./store.js";

const MAX_PREVIEWS = 3;
const views = new Map();
export let currentView = null;

// `render(element)` is called after every change of the store, while the view shows. All else is optional:
//   usesFindings: the server keeps the findings up to date while it shows
//   isOffered(), badge(): whether it has a tab, and a number on that tab
//   enter(), leave(): called when it has come into sight, and before another takes its place
//   onKey(event), onLetter(letter): see keyboard.js
export function addView(view) {
  const element = byId(view.name) ?? make("main", { id: view.name, className: "page", tabIndex: -1, hidden: true });
  const badge = make("span", { className: "badge", hidden: true });
  const tab = make("button", { onclick: () => showView(view.name) }, `${view.title} `, badge);
  byId("last-action").before(element);
  byId("views").append(tab);
  views.set(view.name, { ...view, element, tab, badgeElement: badge });
}

export function showView(name) {
  if (name !== currentView?.name) currentView?.leave?.();
  currentView = views.get(name);
  for (const view of views.values()) {
    view.element.hidden = view !== currentView;
    view.tab.ariaCurrent = view === currentView ? "page" : null;
  }
  update({ wantsFindings: Boolean(currentView.usesFindings) });
  currentView.element.focus();
  currentView.enter?.();
  sync();
}

function renderSaving() {
  const { saveError, refusal, readError } = store;
  const count = unsavedCount();
  const [className, textContent] = saveError || refusal ? ["failed", "Not saved"] : count ? ["waiting", "Saving…"] : ["", "✓ All saved"];
  byId("saved").className = className;
  redraw(byId("saved"), textContent, () => [textContent]);
  const alarm = saveError
    ? `${counted(count, "label")} could not be saved: ${saveError}. This page keeps trying, and takes no more until it works.`
    : refusal || (readError && `This page is not up to date: ${readError}.`);
  redraw(byId("alarm"), alarm, () => [alarm]);
  byId("alarm").hidden = !alarm;
}

function renderWork() {
  const { jobs, jobTitle, progress } = store;
  const [bar, text] = byId("working").children;
  byId("working").hidden = !jobs.length;
  const step = progress ? ` (${progress[0]}: ${progress[1].toLocaleString("en")} of ${progress[2].toLocaleString("en")})` : "";
  text.textContent = `${jobTitle}…${step}`;
  if (progress) Object.assign(bar, { max: progress[2], value: progress[1] });
  else bar.removeAttribute("value");
}

function renderLastAction() {
  const { text, keys = [], isUndone } = store.lastAction ?? {};
  const rows = keys.slice(0, MAX_PREVIEWS).map((key) => store.byKey.get(key)).filter(Boolean);
  redraw(byId("last-rows"), keys, () => rows.map((row) => itemOf(row, true).element));
  const heading = !text ? "Your last action will show here." : isUndone ? "Taken back" : "Last action";
  redraw(byId("last-text"), [heading, text], () => [make("span", { className: "note" }, heading), make("b", { dir: "auto" }, text)]);
  byId("undo").disabled = !canUndo();
  byId("undo").title = canUndo() ? `Take back: ${store.history.at(-1).text} (U, or Ctrl+Z)` : "";
}

on("change", () => {
  if (!currentView) return;
  byId("person").textContent = store.person;
  for (const view of views.values()) {
    const count = view.badge?.();
    view.tab.hidden = view.isOffered?.() === false;
    Object.assign(view.badgeElement, { hidden: !count, textContent: count || "" });
  }
  renderSaving();
  renderWork();
  renderLastAction();
  currentView.render(currentView.element);
});

byId("undo").onclick = undo;
addEventListener("beforeunload", (event) => unsavedCount() && event.preventDefault());
