// The view in which rows get their labels. Its state is one place (place.js), which only `go` changes.

import { Choices } from "./choices.js";
import { browserStorage, byId, counted, make, redraw, tabStorage } from "./dom.js";
import { chip, chipsOf, colourOf, hasPicture, largeItemOf } from "./items.js";
import { PAUSE_MS, hasModifier, isCharacter } from "./keyboard.js";
import {
  afterLabelling, arrangement, arrived, atPage, atRound, chosenRows, pageIndex, pageOf, shownRows, showsGrid, withTicks,
} from "./place.js";
import { addView, currentView, showView } from "./shell.js";
import { LOOK_MS } from "./sight.js";
import { Stage } from "./stage.js";
import {
  CANNOT_TELL, answersInReview, displayName, giveLabels, isOpen, isSaved, isWorking, labelsOf, on, store, undo,
} from "./store.js";

const LOADED_AHEAD = 3;
const PAN_PIXELS = 80;
const ZOOM_STEP = 1.5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let place = null;
let lastPress = null; // a key that has acted at once, but may turn out to be the start of a name
const prompted = new Set(); // the rows whose suggestion has been in sight

const stage = new Stage({
  onTileClick: (key) => toggle(key),
  onTileDoubleClick: (key) => go({ ...place, cursor: key, isCloser: true }),
});
const choices = new Choices({ choose, confirm, leave: focus });
const isShowing = () => currentView?.name === "label";

// Transitions

function go(next) {
  place = next;
  byId("notice").replaceChildren();
  if (!place.review) tabStorage.set(`domi:${store.id}:place`, place);
  if (!isShowing()) return;
  render();
  if (!choices.search.value) focus();
}

// Tells why a press did nothing.
function say(text) {
  byId("notice").replaceChildren(make("span", {}, text));
  return false;
}

// Moves away from the rows, unless that would drop a number that was typed for them.
function move(next) {
  if (choices.typedNumber) say(`Press Enter to save ${choices.typedNumber}, or Escape to drop it.`);
  else go(next);
}

export function openRound(number) {
  go(atRound(place, number));
  showView("label");
}

// Opens the rows one at a time. A label settles a row, and the last one leads back to the current view.
export function reviewRows(keys) {
  const review = { keys, returnTo: currentView.name, back: place.review?.back ?? place };
  go(arrived(place, { review, cursor: keys[0] }));
  showView("label");
}

export function restorePlace() {
  const stored = tabStorage.get(`domi:${store.id}:place`, { layout: "one", ticks: {} });
  go(store.byKey.has(stored.cursor) && pageOf(stored).some(({ key }) => isOpen(key)) ? arrived(stored) : atRound(stored));
}

// A new round takes the place of one that is done or withdrawn, but never interrupts work.
let knownRounds = [];
on("change", () => {
  const isNew = store.rounds.some(({ number }) => !knownRounds.includes(number));
  knownRounds = store.rounds.map(({ number }) => number);
  if (!place) return;
  const isDone = () => !place.review && !arrangement(place).rows.some(({ key }) => isOpen(key));
  if (pageIndex(place) === undefined || (isNew && isDone())) go(atRound(place));
});

on("undone", (action) => {
  if (!action.place || (action.place.review && !isShowing()) || pageIndex(action.place) === undefined) return;
  go(action.place);
  if (!isShowing()) showView("label");
  stage.sight.restart();
});

const turnPage = (step) => move(atPage(place, pageIndex(place) + step));
const setLayout = (layout) => move(arrived(place, { layout }));
const tickAll = () => showsGrid(place) && go(withTicks(place, pageOf(place), () => !chosenRows(place).length));

function toggle(key) {
  go(withTicks({ ...place, cursor: key }, [{ key }], () => !place.ticks[key]));
}

function nextLayout() {
  const { layouts } = arrangement(place);
  setLayout(layouts[(Math.max(layouts.indexOf(place.layout), 0) + 1) % layouts.length]);
}

function moveCursor([across, down]) {
  const page = pageOf(place);
  const row = page[page.findIndex(({ key }) => key === place.cursor) + across + down * stage.columns];
  if (row) go({ ...place, cursor: row.key });
  else if (across) turnPage(across);
  stage.tiles.get(place.cursor)?.scrollIntoView({ block: "nearest" });
}

// Giving labels

function suggestionFor(key) {
  return byId("suggesting").checked && isOpen(key) ? store.findings.suggestions?.[key] : undefined;
}

// What Enter would give: the suggestions, or under review the row's current label.
function confirmable() {
  return chosenRows(place).flatMap(({ key }) => {
    const labels = labelsOf(key).isPending ? labelsOf(key).labels : answersInReview(key).map(({ label }) => label);
    const label = place.review && new Set(labels).size === 1 ? labels[0] : suggestionFor(key);
    return label === undefined ? [] : [{ key, label }];
  });
}

function choose(label, how) {
  const rows = chosenRows(place);
  if (!rows.length) return say("Nothing is ticked. Tick the rows that are to get the label.");
  return give(rows.map(({ key }) => ({ key, label })), how);
}

let offeredAt = 0;

function confirm() {
  const offers = confirmable();
  if (offers.length && performance.now() - offeredAt >= LOOK_MS) give(offers);
}

// Returns whether the labels were given.
function give(offers, how) {
  const obstacle = stage.sight.obstacle(offers, how);
  if (obstacle) return say(obstacle);
  const { review } = place;
  const wasOpen = offers.some(({ key }) => isOpen(key));
  const labels = offers.map((offer) => ({ ...offer, suggested: prompted.has(offer.key), reviewed: Boolean(review) }));
  if (!giveLabels(labels, place)) return false;
  choices.clear();
  stage.sight.restart();
  const next = afterLabelling(place);
  if (next) go(next);
  else if (review) showView(review.returnTo);
  else {
    go(atPage(arrived(place), pageIndex(place) + 1));
    if (wasOpen) showView("progress");
  }
  return true;
}

// Drawing

function focus() {
  if (!isShowing()) return;
  (choices.isNumber ? choices.number : stage.tiles.get(place.cursor) ?? stage.element).focus({ preventScroll: true });
}

function render() {
  const [rows, isGrid] = [shownRows(place), showsGrid(place)];
  if (stage.show(rows, isGrid)) {
    choices.clear();
    if (!isGrid) stage.ready.then(loadAhead);
  }
  for (const { key } of rows) if (suggestionFor(key) !== undefined) prompted.add(key);
  for (const [key, tile] of stage.tiles) {
    const suggestion = suggestionFor(key);
    tile.ariaSelected = Boolean(place.ticks[key]);
    tile.classList.toggle("current", key === place.cursor);
    const chips = () => (suggestion === undefined ? chipsOf(key) : [chip(suggestion, { unsure: true, suffix: "?" })]);
    redraw(tile.lastChild, [suggestion, labelsOf(key), labelsOf(key).labels.map(colourOf)], chips);
  }
  renderToolbar();
  if (rows.length) renderCaption(rows, isGrid);
  renderHint(rows, isGrid);
  choices.render();
}

function loadAhead() {
  const next = arrangement(place).pages.slice(pageIndex(place) + 1, pageIndex(place) + 200).flat();
  if (!arrangement(place).hasGrid) next.filter(({ key }) => place.review || isOpen(key)).slice(0, LOADED_AHEAD).forEach(largeItemOf);
}

function renderToolbar() {
  const { rows, layouts, hasGrid } = arrangement(place);
  const done = place.review ? pageIndex(place) : rows.reduce((count, { key }) => count + isSaved(key), 0);
  const total = rows.length.toLocaleString("en");
  Object.assign(byId("done"), { max: rows.length || 1, value: done });
  byId("done-text").textContent = place.review ? `Second look: ${done + 1} of ${total}` : `${done.toLocaleString("en")} of ${total} done`;
  redraw(byId("round"), store.rounds, () => store.rounds.map(({ number, purpose }) => (
    new Option(`Round ${number}${purpose ? `, ${purpose}` : ""}`, number)
  )));
  if (byId("round").value !== String(place.round)) byId("round").value = place.round;
  byId("round").hidden = byId("layouts").hidden = Boolean(place.review);
  const latest = store.rounds.at(-1)?.number;
  byId("later-round").hidden = Boolean(place.review) || !store.rows.some(({ key, round }) => round > place.round && round === latest && isOpen(key));
  byId("later-round").textContent = `Go to round ${latest}`;
  for (const button of byId("layouts").children) {
    button.hidden = !layouts.includes(button.dataset.layout);
    button.ariaPressed = button.dataset.layout === (hasGrid ? place.layout : "one");
  }
}

function renderCaption(rows, isGrid) {
  const { pages } = arrangement(place);
  const [index, row, ticked] = [pageIndex(place), store.byKey.get(place.cursor), chosenRows(place).length];
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === pages.length - 1;
  byId("zooming").hidden = isGrid || !hasPicture(row);
  byId("brighten").hidden = row.kind !== "photo";
  byId("back-to-grid").hidden = !place.isCloser;
  byId("select-all").hidden = !isGrid;
  byId("select-all").textContent = ticked ? "Tick none" : "Tick all";
  const domains = [...new Set(rows.map(({ domain }) => domain))];
  const position = isGrid
    ? `${place.layout === "burst" ? "Burst" : "Group"} ${index + 1} of ${pages.length} · ${domains.length > 1 ? counted(domains.length, "domain") : domains[0]}`
    : row.name.startsWith(row.domain) ? row.name : `${row.domain} · ${row.name}`;
  const answers = answersInReview(row.key);
  const others = answers.map(({ person }) => person).filter((person) => person !== store.person);
  const status = isGrid
    ? [`${ticked} of ${rows.length} ticked`]
    : place.review ? answers.map(({ label }) => chip(label)) : chipsOf(row.key);
  byId("about").replaceChildren(
    make("span", {}, ...(status.length ? status : ["No label yet"]), !isGrid && others.length > 0 && ` from ${others.join(", ")}`),
    make("span", { className: "note", title: position }, position),
  );
}

function advice(rows, isGrid) {
  const isAwaited = ({ key, random }) => isOpen(key) && !random;
  if (isWorking("analysis") && byId("suggesting").checked && place.round > 1 && rows.some(isAwaited)) {
    return "Suggestions are being worked out. You can label meanwhile.";
  }
  if (isGrid) return "A label goes to all that are ticked. Untick those that do not belong.";
  if (rows[0]?.random && Object.keys(store.findings.suggestions ?? {}).length) {
    return "No suggestion: this one was drawn at random, to test the model.";
  }
  if (store.task === "regression") return "Type the number, and press Enter.";
  return store.classes.length ? "Press a class's key, click on it, or type its name." : "Type a name for what you see, and press Enter.";
}

function renderHint(rows, isGrid) {
  const offers = confirmable();
  const offer = offers.length > 0 && (
    isGrid ? `Confirm ${counted(offers.length, "suggestion")}` : `${place.review ? "Keep" : "Suggested:"} ${displayName(offers[0].label)}`
  );
  const text = offer || advice(rows, isGrid);
  const isRedrawn = redraw(byId("hint"), text, () => [offer
    ? make("button", { id: "confirm", className: "primary", onclick: clicked(confirm) }, `${text} `, make("kbd", {}, "Enter"))
    : make("p", { className: "note" }, text)]);
  if (isRedrawn) offeredAt = performance.now();
}

// Keys and clicks

const zoomIn = () => (showsGrid(place) ? go({ ...place, isCloser: true }) : stage.zoom.scaleBy(ZOOM_STEP));
const zoomOut = () => stage.zoom.scaleBy(1 / ZOOM_STEP);
const backToGrid = () => move({ ...place, isCloser: false });
const brighten = () => (byId("brighten").ariaPressed = stage.element.classList.toggle("bright"));

function commandFor(event) {
  const { key, code, shiftKey, altKey } = event;
  const isGrid = showsGrid(place);
  if (hasModifier(event)) return altKey ? code === "KeyG" && nextLayout : isGrid && key === "a" && tickAll;
  if (key in ARROWS) {
    const [across, down] = ARROWS[key];
    if (isGrid) return () => moveCursor(ARROWS[key]);
    if (shiftKey) return () => stage.zoom.move(-PAN_PIXELS * across, -PAN_PIXELS * down);
    return across ? () => turnPage(across) : () => stage.element.scrollBy(0, PAN_PIXELS * down);
  }
  const label = store.task === "classification" ? store.classes.find((entry) => entry.key === key)?.name : undefined;
  if (choices.startsName(key, label)) return undefined;
  if (label !== undefined) return () => choose(label);
  return {
    Enter: confirm,
    Escape: () => (place.isCloser ? backToGrid() : stage.zoom.reset()),
    PageUp: () => turnPage(-1),
    PageDown: () => turnPage(1),
    "?": () => choose(CANNOT_TELL),
    "/": () => choices.search.focus(),
    " ": () => (isGrid ? toggle(place.cursor) : stage.element.scrollBy(0, 0.8 * stage.element.clientHeight)),
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    "*": brighten,
  }[key];
}

// Whether the key goes on with a name that the last press began, as in "2nd", "1.10", "12" or "+ve".
function continuesName({ key, timeStamp }) {
  if (!lastPress || key === lastPress.key || store.task !== "classification") return false;
  const pause = timeStamp - lastPress.timeStamp;
  return /\d/.test(key) ? pause < LOOK_MS && lastPress.hasLabelled : pause < PAUSE_MS && /^[\p{L} .,:-]$/u.test(key) && !/[ugz]/i.test(key);
}

function onKey(event) {
  const { target, key, timeStamp } = event;
  if (target === choices.search) return choices.onSearchKey(event);
  if (target === choices.number && (target.value || /^([-+.,\d]|Enter)$/.test(key))) return choices.onNumberKey(event);
  if ((key === "Enter" || key === " ") && target.matches("button, select")) return;
  if (isCharacter(event) && continuesName(event)) {
    if (lastPress.hasLabelled) undo();
    choices.startTyping(lastPress.key);
    lastPress = null;
    return;
  }
  const command = commandFor(event);
  if (command) {
    event.preventDefault();
    const hasLabelled = command() === true;
    lastPress = /^[-+=*\d]$/.test(key) && (hasLabelled || !/\d/.test(key)) ? { key, timeStamp, hasLabelled } : null;
  } else if (isCharacter(event) || key === "Dead" || key === "Process") choices.startTyping("");
}

// The letter has gone into the field. It is a command only if no class's name starts with it.
function onLetter(letter) {
  const command = { u: undo, g: nextLayout, z: tickAll }[letter];
  if (!command || choices.startsName(letter)) return undefined;
  choices.clear();
  focus();
  return command;
}

// After a click with the mouse, Enter and Space must not press that button again.
function clicked(action) {
  return (event) => {
    action();
    if (event.detail) focus();
  };
}

const clicks = {
  previous: () => turnPage(-1),
  next: () => turnPage(1),
  "zoom-in": zoomIn,
  "zoom-out": zoomOut,
  brighten,
  "back-to-grid": backToGrid,
  "select-all": tickAll,
  "later-round": () => move(atRound(place)),
  impossible: () => choose(CANNOT_TELL),
};
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = clicked(action);
for (const button of byId("layouts").children) button.onclick = clicked(() => setLayout(button.dataset.layout));
byId("round").onchange = (event) => move(atRound(place, Number(event.target.value)));
byId("suggesting").checked = browserStorage.get("domi:suggesting", true);
byId("suggesting").onchange = (event) => {
  browserStorage.set("domi:suggesting", event.target.checked);
  render();
};

addView({
  name: "label",
  title: "Label",
  render,
  onKey,
  onLetter,
  enter() {
    stage.sight.restart();
    focus();
  },
  leave() {
    if (place.review) place = place.review.back;
  },
});
