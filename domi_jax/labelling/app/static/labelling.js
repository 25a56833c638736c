// The view in which rows get their labels: one at a time, or a grid of them at once.

import { Choices } from "./choices.js";
import { byId, counted, kept, make } from "./dom.js";
import { chip, chipsOf, itemOf, largeItemOf, nameOf } from "./items.js";
import { IMPOSSIBLE, give, isOpen, isSaved, labelsOf, on, standing, store, undo } from "./store.js";
import { Zoom } from "./zoom.js";

const SMALLEST_TILE = { wide: [175, 150], narrow: [105, 105] }; // pixels
const LOADED_AHEAD = 3;
const PAN = 80;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Labelling {
  rows = []; // of the round, or those that get a second look
  pages = []; // the same rows, as the layout shows them together
  at = 0;
  items = new Map();
  selected = new Set();
  prompted = new Set(); // rows whose suggestion has been in sight
  layout = "one";
  stage = byId("stage");
  zoom = new Zoom(this.stage);

  // `finish` is called when no row is left, and is told whether they were getting a second look.
  constructor(finish) {
    this.finish = finish;
    this.choices = new Choices({
      choose: (label) => this.choose(label),
      confirm: () => this.confirm(),
      leave: () => this.focus(),
    });
    const clicks = {
      previous: () => this.turn(-1),
      next: () => this.turn(1),
      "zoom-in": () => this.zoom.by(1.5),
      "zoom-out": () => this.zoom.by(1 / 1.5),
      brighten: () => this.brighten(),
      "select-all": () => this.selectAll(),
      impossible: () => this.choose(IMPOSSIBLE),
      undo: () => this.undo(),
    };
    for (const [id, act] of Object.entries(clicks)) byId(id).onclick = (event) => this.clicked(event, act);
    for (const button of byId("layouts").children) {
      button.onclick = (event) => this.clicked(event, () => this.arrange(button.dataset.layout));
    }
    byId("round").onchange = (event) => this.openRound(Number(event.target.value));
    byId("suggesting").checked = kept.get("domi:suggesting", true);
    byId("suggesting").onchange = (event) => {
      kept.set("domi:suggesting", event.target.checked);
      this.update();
    };
    addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.fitGrid()).observe(this.stage);
    on("change", () => this.update());
    on("analysis", () => this.update());
  }

  // After a click with the mouse, Enter and Space must not press that button again.
  clicked(event, act) {
    act();
    if (event.detail) this.focus();
  }

  // By default the latest one that has a row without a label.
  openRound(number) {
    const rounds = [...new Set(store.rows.map((row) => row.round))].sort((a, b) => a - b);
    const open = store.rows.filter((row) => isOpen(row.key));
    number ??= (open.length ? open : store.rows).reduce((last, row) => Math.max(last, row.round), 0);
    byId("round").replaceChildren(...rounds.map((each) => new Option(`Round ${each}`, each, false, each === number)));
    this.reviewing = false;
    this.rows = store.rows.filter((row) => row.round === number);
    this.arrange(this.layout, this.rows.find((row) => isOpen(row.key)) ?? this.rows[0]);
  }

  lookAgain(keys) {
    this.reviewing = true;
    this.rows = keys.map((key) => store.byKey.get(key)).filter(Boolean);
    this.arrange("one", this.rows[0]);
  }

  get layouts() {
    const hasBursts = new Set(this.rows.map((row) => row.burst)).size < this.rows.length;
    return this.reviewing ? ["one"] : ["one", ...(hasBursts ? ["burst"] : []), "group"];
  }

  get page() {
    return this.pages[this.at] ?? [];
  }

  get isGrid() {
    return this.layout !== "one";
  }

  arrange(layout, row = this.cursor) {
    const offered = this.layouts;
    this.layout = offered.includes(layout) ? layout : "one";
    this.gridToReturnTo = null;
    for (const button of byId("layouts").children) {
      button.hidden = this.reviewing || !offered.includes(button.dataset.layout);
      button.setAttribute("aria-pressed", button.dataset.layout === this.layout);
    }
    this.room = this.roomForTiles();
    const groups = new Map();
    for (const each of this.rows) {
      const name = this.isGrid ? each[this.layout] : each.key;
      if (!groups.has(name)) groups.set(name, [[]]);
      if (groups.get(name).at(-1).length === this.room) groups.get(name).push([]);
      groups.get(name).at(-1).push(each);
    }
    this.pages = [...groups.values()].flat();
    this.go(Math.max(this.pages.findIndex((page) => page.includes(row)), 0), row);
  }

  // A grid never scrolls, so that no label goes to a row that is out of sight.
  roomForTiles() {
    const { clientWidth: width, clientHeight: height } = this.stage;
    const [across, down] = SMALLEST_TILE[width < 600 ? "narrow" : "wide"];
    return Math.max(Math.floor(width / across), 1) * Math.max(Math.floor(height / down), 1);
  }

  // As many columns as make the photos largest.
  fitGrid() {
    const grid = this.stage.querySelector(".grid");
    const { clientWidth: width, clientHeight: height } = this.stage;
    if (!grid || !width) return;
    if (this.room !== this.roomForTiles()) return this.arrange(this.layout);
    const count = this.page.length;
    const size = (columns) => Math.min(width / columns, (height / Math.ceil(count / columns) - 30) * 1.4);
    const [columns] = this.page.map((_, at) => at + 1).sort((a, b) => size(b) - size(a));
    grid.style.gridTemplate = `repeat(${Math.ceil(count / columns)}, minmax(0, 1fr)) / repeat(${columns}, minmax(0, 1fr))`;
  }

  go(at, cursor) {
    this.at = at;
    const { page } = this;
    const open = page.filter((row) => isOpen(row.key));
    this.cursor = page.includes(cursor) ? cursor : (open[0] ?? page[0]);
    this.selected = new Set(this.isGrid ? open : page);
    this.items = new Map(page.map((row) => [row, this.isGrid ? itemOf(row, true) : largeItemOf(row)]));
    this.choices.clear();
    if (this.isGrid) this.showGrid();
    else this.showOne();
    this.update();
    if (!byId("choices").contains(document.activeElement) && document.activeElement !== byId("round")) this.focus();
  }

  showOne() {
    const item = this.items.get(this.cursor);
    this.stage.replaceChildren(...(item ? [item.element] : []));
    this.zoom.reset();
    item?.ready.then(() => {
      if (item.element.isConnected) this.zoom.reset();
      const ahead = this.pages.slice(this.at + 1, this.at + 200).filter(([row]) => this.reviewing || isOpen(row.key));
      ahead.slice(0, LOADED_AHEAD).forEach(([row]) => largeItemOf(row));
    });
  }

  showGrid() {
    const tiles = this.page.map((row) => {
      const onclick = () => {
        this.cursor = row;
        this.toggle(row);
      };
      const properties = { className: "tile", role: "option", tabIndex: -1, title: row.name, onclick };
      return make("div", { ...properties, ondblclick: () => this.lookCloser() }, this.items.get(row).element, make("footer"));
    });
    const grid = make("div", { className: "grid", role: "listbox", ariaMultiSelectable: true, ariaLabel: "Rows" }, ...tiles);
    this.stage.replaceChildren(grid);
    this.fitGrid();
  }

  get tiles() {
    return [...this.stage.querySelectorAll(".tile")];
  }

  focus() {
    if (store.task === "regression") this.choices.number.focus();
    else if (store.task && !store.classes.length) this.choices.search.focus();
    else (this.tiles[this.page.indexOf(this.cursor)] ?? this.stage).focus();
  }

  suggestionFor(row) {
    if (!byId("suggesting").checked || !isOpen(row.key)) return undefined;
    const label = store.analysis.findings.suggestions?.[row.key];
    if (label !== undefined) this.prompted.add(row.key);
    return label;
  }

  update() {
    if (byId("label").hidden || !this.cursor) return;
    const { page, rows, isGrid, reviewing, cursor } = this;
    const done = reviewing ? this.at : rows.reduce((count, row) => count + isSaved(row.key), 0);
    const total = rows.length.toLocaleString("en");
    Object.assign(byId("done"), { max: rows.length, value: done });
    byId("done-text").textContent = reviewing ? `Second look: ${done + 1} of ${total}` : `${done.toLocaleString("en")} of ${total} done`;
    byId("round").hidden = reviewing;
    byId("previous").disabled = this.at === 0;
    byId("next").disabled = this.at === this.pages.length - 1;
    byId("undo").disabled = !store.undone.length;
    byId("zooming").hidden = isGrid || !["photo", "molecule"].includes(cursor.kind);
    byId("brighten").hidden = cursor.kind !== "photo";
    byId("select-all").hidden = !isGrid;
    byId("select-all").firstChild.textContent = this.selected.size ? "Tick none " : "Tick all ";
    this.tiles.forEach((tile, at) => {
      const suggestion = this.suggestionFor(page[at]);
      tile.ariaSelected = this.selected.has(page[at]);
      tile.classList.toggle("current", page[at] === cursor);
      tile.lastChild.replaceChildren(...(suggestion ? [chip(suggestion, { unsure: true, after: "?" })] : chipsOf(page[at].key)));
    });
    const others = standing(cursor.key).map(({ person }) => person).filter((person) => person !== store.person);
    const where = isGrid
      ? `${this.layout === "burst" ? "Burst" : "Group"} ${this.at + 1} of ${this.pages.length}`
      : cursor.name.startsWith(cursor.domain) ? cursor.name : `${cursor.domain} · ${cursor.name}`;
    const what = isGrid ? [`${this.selected.size} of ${page.length} ticked`] : chipsOf(cursor.key);
    byId("about").replaceChildren(
      ...(what.length ? what : ["No label yet"]),
      !isGrid && others.length ? ` from ${others.join(", ")}` : "",
      make("span", { className: "note", title: where }, where),
    );
    this.showHint();
    this.choices.show();
  }

  // What Enter would give: the suggestions, or on a second look the label that the row has.
  confirmable() {
    return [...this.selected].flatMap((row) => {
      const { labels } = labelsOf(row.key);
      const label = this.reviewing && labels.length === 1 ? labels[0] : this.suggestionFor(row);
      return label === undefined ? [] : [{ row, label }];
    });
  }

  showHint() {
    const offers = this.confirmable();
    let text = this.isGrid ? "A label goes to all that are ticked. Untick those that do not belong." : "";
    if (offers.length) {
      const name = nameOf(offers[0].label);
      text = this.isGrid ? `Confirm ${counted(offers.length, "suggestion")}` : `${this.reviewing ? "Keep" : "Suggested:"} ${name}`;
    } else if (!this.isGrid && this.cursor.random && Object.keys(store.analysis.findings.suggestions ?? {}).length) {
      text = "No suggestion: this one was drawn at random, to test the model.";
    }
    if (store.task === "regression") text ||= "Type the number, and press Enter.";
    text ||= store.classes.length ? "Press a label's key, or click on it." : "Type a name for what you see, and press Enter.";
    if (text === this.hint) return;
    this.hint = text;
    const onclick = (event) => this.clicked(event, () => this.confirm());
    byId("hint").replaceChildren(offers.length
      ? make("button", { id: "confirm", className: "primary", onclick }, `${text} `, make("kbd", {}, "Enter"))
      : make("p", { className: "note" }, text));
  }

  choose(label) {
    return this.label([...this.selected].map((row) => ({ row, label })));
  }

  confirm() {
    return this.label(this.confirmable());
  }

  // No label goes to a row that is not there to be seen, and none is taken while saving fails.
  label(choices) {
    const isSeen = ({ row, label }) => this.items.get(row).shown || (label === IMPOSSIBLE && this.items.get(row).failed);
    if (store.failure || !choices.length || !choices.every(isSeen)) return false;
    const wasOpen = choices.some(({ row }) => isOpen(row.key));
    give(choices.map(({ row, label }) => (
      { key: row.key, label, suggested: this.prompted.has(row.key), reviewed: this.reviewing }
    )));
    const left = this.page.filter((row) => isOpen(row.key));
    if (this.gridToReturnTo) this.arrange(this.gridToReturnTo);
    else if (left.length) {
      this.selected = new Set(left);
      this.update();
    } else this.goOn(wasOpen);
    return true;
  }

  goOn(toOpenRow) {
    const isLast = this.at === this.pages.length - 1;
    if (this.reviewing) return isLast ? this.finish(true) : this.go(this.at + 1);
    const hasOpen = (page) => page.some((row) => isOpen(row.key));
    let next = this.pages.findIndex((page, at) => at > this.at && hasOpen(page));
    if (next < 0) next = this.pages.findIndex(hasOpen);
    if (next >= 0) return this.go(next);
    this.go(isLast ? this.at : this.at + 1);
    if (toOpenRow) this.finish(false);
  }

  turn(step) {
    if (this.pages[this.at + step]) this.go(this.at + step);
  }

  undo() {
    if (store.failure) return;
    const rows = undo().map((key) => store.byKey.get(key));
    if (!rows.length) return;
    if (!this.rows.includes(rows[0])) this.openRound(rows[0].round);
    this.go(this.pages.findIndex((page) => page.includes(rows[0])), rows[0]);
    if (this.isGrid) this.selected = new Set(rows.filter((row) => this.page.includes(row)));
    this.update();
  }

  brighten() {
    byId("brighten").ariaPressed = this.stage.classList.toggle("bright");
  }

  toggle(row) {
    if (!this.selected.delete(row)) this.selected.add(row);
    this.update();
  }

  selectAll() {
    this.selected = new Set(this.selected.size ? [] : this.page);
    this.update();
  }

  lookCloser() {
    const { layout } = this;
    this.arrange("one");
    this.gridToReturnTo = layout;
  }

  moveCursor([across, down]) {
    const { tiles } = this;
    const columns = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
    const at = this.page.indexOf(this.cursor) + across + down * columns;
    if (!this.page[at]) return across ? this.turn(across) : undefined;
    this.cursor = this.page[at];
    this.update();
    this.focus();
  }

  onKey(event) {
    const { target, key } = event;
    if (byId("label").hidden || document.querySelector("dialog[open]") || event.defaultPrevented) return;
    if (target === this.choices.search || target.matches("select")) return;
    const presses = key === "Enter" || key === " ";
    if (presses && target.matches("button, summary, [type=checkbox]")) return;
    const inNumber = target === this.choices.number;
    if (inNumber && (target.value || key === "Enter" || /^[-+.,\d]$/.test(key))) return;
    const held = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    const act = held ? key === "z" && (() => this.undo()) : this.actionFor(event);
    if (!act) return;
    event.preventDefault();
    if (!event.repeat || key in ARROWS) act(); // a key that is held down labels one row only
  }

  actionFor({ key, shiftKey }) {
    const { isGrid, layouts } = this;
    if (key in ARROWS) {
      const [across, down] = ARROWS[key];
      if (isGrid) return () => this.moveCursor(ARROWS[key]);
      if (shiftKey) return () => this.zoom.move(-PAN * across, -PAN * down);
      return across ? () => this.turn(across) : () => this.stage.querySelector(".cells")?.scrollBy(0, PAN * down);
    }
    const label = this.choices.labelFor(key.toLowerCase());
    if (label !== undefined) return () => this.choose(label);
    const closer = () => (isGrid ? this.lookCloser() : this.zoom.by(1.5));
    return {
      enter: () => this.confirm(),
      "?": () => this.choose(IMPOSSIBLE),
      "/": () => this.choices.search.focus(),
      u: () => this.undo(),
      g: () => this.arrange(layouts[(layouts.indexOf(this.layout) + 1) % layouts.length]),
      z: isGrid && (() => this.selectAll()),
      " ": isGrid && (() => this.toggle(this.cursor)),
      "+": closer,
      "=": closer,
      "*": () => this.brighten(),
      "-": () => this.zoom.by(1 / 1.5),
      escape: () => (this.gridToReturnTo ? this.arrange(this.gridToReturnTo) : this.zoom.reset()),
      pageup: () => this.turn(-1),
      pagedown: () => this.turn(1),
    }[key.toLowerCase()];
  }
}
