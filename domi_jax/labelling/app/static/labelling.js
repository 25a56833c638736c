// The view in which rows get their labels: one at a time, or a grid of them at once.

import { Choices } from "./choices.js";
import { byId, counted, browserStorage, make } from "./dom.js";
import { chip, chipsOf, itemOf, largeItemOf, displayName } from "./items.js";
import { IMPOSSIBLE, giveLabels, isOpen, isSaved, labelsOf, on, effectiveAnswers, store, undo } from "./store.js";
import { Zoom } from "./zoom.js";

const SMALLEST_TILE = { wide: [175, 150], narrow: [105, 105] }; // pixels
const LOADED_AHEAD = 3;
const PAN_PIXELS = 80;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class LabelView {
  rows = []; // those of the round, or those under review
  pages = []; // the same rows, grouped into what the layout shows at once
  pageIndex = 0;
  items = new Map();
  selected = new Set();
  prompted = new Set(); // rows whose suggestion has been in sight
  layout = "one";
  stage = byId("stage");
  zoom = new Zoom(this.stage);

  // `finish(wasReview)` is called when no row is left.
  constructor(finish) {
    this.finish = finish;
    this.choices = new Choices({
      choose: (label) => this.choose(label),
      confirm: () => this.confirm(),
      leave: () => this.focus(),
    });
    const clicks = {
      previous: () => this.turnPage(-1),
      next: () => this.turnPage(1),
      "zoom-in": () => this.zoom.scaleBy(1.5),
      "zoom-out": () => this.zoom.scaleBy(1 / 1.5),
      brighten: () => this.brighten(),
      "select-all": () => this.selectAll(),
      impossible: () => this.choose(IMPOSSIBLE),
      undo: () => this.undo(),
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).onclick = (event) => this.clicked(event, action);
    for (const button of byId("layouts").children) {
      button.onclick = (event) => this.clicked(event, () => this.arrange(button.dataset.layout));
    }
    byId("round").onchange = (event) => this.openRound(Number(event.target.value));
    byId("suggesting").checked = browserStorage.get("domi:suggesting", true);
    byId("suggesting").onchange = (event) => {
      browserStorage.set("domi:suggesting", event.target.checked);
      this.update();
    };
    addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.fitGrid()).observe(this.stage);
    on("change", () => this.update());
    on("analysis", () => this.update());
  }

  // After a click with the mouse, Enter and Space must not press that button again.
  clicked(event, action) {
    action();
    if (event.detail) this.focus();
  }

  // Without a number, open the latest round that has a row without a label.
  openRound(number) {
    const rounds = [...new Set(store.rows.map((row) => row.round))].sort((a, b) => a - b);
    const open = store.rows.filter((row) => isOpen(row.key));
    number ??= (open.length ? open : store.rows).reduce((last, row) => Math.max(last, row.round), 0);
    byId("round").replaceChildren(...rounds.map((round) => new Option(`Round ${round}`, round, false, round === number)));
    this.reviewing = false;
    this.rows = store.rows.filter((row) => row.round === number);
    this.arrange(this.layout, this.rows.find((row) => isOpen(row.key)) ?? this.rows[0]);
  }

  reviewRows(keys) {
    this.reviewing = true;
    this.rows = keys.map((key) => store.byKey.get(key)).filter(Boolean);
    this.arrange("one", this.rows[0]);
  }

  get layouts() {
    const hasBursts = new Set(this.rows.map((row) => row.burst)).size < this.rows.length;
    return this.reviewing ? ["one"] : ["one", ...(hasBursts ? ["burst"] : []), "group"];
  }

  get page() {
    return this.pages[this.pageIndex] ?? [];
  }

  get isGrid() {
    return this.layout !== "one";
  }

  // Splits the rows into the pages of a layout, and goes to the page that has `row`.
  arrange(layout, row = this.cursor) {
    const offered = this.layouts;
    this.layout = offered.includes(layout) ? layout : "one";
    this.gridToReturnTo = null;
    for (const button of byId("layouts").children) {
      button.hidden = this.reviewing || !offered.includes(button.dataset.layout);
      button.setAttribute("aria-pressed", button.dataset.layout === this.layout);
    }
    this.tilesPerPage = this.countFittingTiles();
    const groups = new Map();
    for (const member of this.rows) {
      const name = this.isGrid ? member[this.layout] : member.key;
      if (!groups.has(name)) groups.set(name, [[]]);
      if (groups.get(name).at(-1).length === this.tilesPerPage) groups.get(name).push([]);
      groups.get(name).at(-1).push(member);
    }
    this.pages = [...groups.values()].flat();
    this.goToPage(Math.max(this.pages.findIndex((page) => page.includes(row)), 0), row);
  }

  // A grid never scrolls, so that no label goes to a row that is out of sight.
  countFittingTiles() {
    const { clientWidth: width, clientHeight: height } = this.stage;
    const [across, down] = SMALLEST_TILE[width < 600 ? "narrow" : "wide"];
    return Math.max(Math.floor(width / across), 1) * Math.max(Math.floor(height / down), 1);
  }

  // Use the number of columns that makes the photos largest.
  fitGrid() {
    const grid = this.stage.querySelector(".grid");
    const { clientWidth: width, clientHeight: height } = this.stage;
    if (!grid || !width) return;
    if (this.tilesPerPage !== this.countFittingTiles()) return this.arrange(this.layout);
    const count = this.page.length;
    const size = (columns) => Math.min(width / columns, (height / Math.ceil(count / columns) - 30) * 1.4);
    const [columns] = this.page.map((_, index) => index + 1).sort((a, b) => size(b) - size(a));
    grid.style.gridTemplate = `repeat(${Math.ceil(count / columns)}, minmax(0, 1fr)) / repeat(${columns}, minmax(0, 1fr))`;
  }

  goToPage(pageIndex, cursor) {
    this.pageIndex = pageIndex;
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
      const ahead = this.pages.slice(this.pageIndex + 1, this.pageIndex + 200).filter(([row]) => this.reviewing || isOpen(row.key));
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
    const done = reviewing ? this.pageIndex : rows.reduce((count, row) => count + isSaved(row.key), 0);
    const total = rows.length.toLocaleString("en");
    Object.assign(byId("done"), { max: rows.length, value: done });
    byId("done-text").textContent = reviewing ? `Second look: ${done + 1} of ${total}` : `${done.toLocaleString("en")} of ${total} done`;
    byId("round").hidden = reviewing;
    byId("previous").disabled = this.pageIndex === 0;
    byId("next").disabled = this.pageIndex === this.pages.length - 1;
    byId("undo").disabled = !store.undoStack.length;
    byId("zooming").hidden = isGrid || !["photo", "molecule"].includes(cursor.kind);
    byId("brighten").hidden = cursor.kind !== "photo";
    byId("select-all").hidden = !isGrid;
    byId("select-all").firstChild.textContent = this.selected.size ? "Tick none " : "Tick all ";
    this.tiles.forEach((tile, index) => {
      const suggestion = this.suggestionFor(page[index]);
      tile.ariaSelected = this.selected.has(page[index]);
      tile.classList.toggle("current", page[index] === cursor);
      tile.lastChild.replaceChildren(...(suggestion ? [chip(suggestion, { unsure: true, suffix: "?" })] : chipsOf(page[index].key)));
    });
    const otherPeople = effectiveAnswers(cursor.key).map(({ person }) => person).filter((person) => person !== store.person);
    const position = isGrid
      ? `${this.layout === "burst" ? "Burst" : "Group"} ${this.pageIndex + 1} of ${this.pages.length}`
      : cursor.name.startsWith(cursor.domain) ? cursor.name : `${cursor.domain} · ${cursor.name}`;
    const status = isGrid ? [`${this.selected.size} of ${page.length} ticked`] : chipsOf(cursor.key);
    byId("about").replaceChildren(
      ...(status.length ? status : ["No label yet"]),
      !isGrid && otherPeople.length ? ` from ${otherPeople.join(", ")}` : "",
      make("span", { className: "note", title: position }, position),
    );
    this.showHint();
    this.choices.show();
  }

  // The labels that Enter would give: the suggestions, or under review the row's current label.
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
      const name = displayName(offers[0].label);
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
    return this.applyLabels([...this.selected].map((row) => ({ row, label })));
  }

  confirm() {
    return this.applyLabels(this.confirmable());
  }

  // Returns whether the labels were given. They are not while a row is still loading or saving fails.
  applyLabels(choices) {
    const isSeen = ({ row, label }) => this.items.get(row).shown || (label === IMPOSSIBLE && this.items.get(row).failed);
    if (store.saveError || !choices.length || !choices.every(isSeen)) return false;
    const wasOpen = choices.some(({ row }) => isOpen(row.key));
    giveLabels(choices.map(({ row, label }) => (
      { key: row.key, label, suggested: this.prompted.has(row.key), reviewed: this.reviewing }
    )));
    const stillOpen = this.page.filter((row) => isOpen(row.key));
    if (this.gridToReturnTo) this.arrange(this.gridToReturnTo);
    else if (stillOpen.length) {
      this.selected = new Set(stillOpen);
      this.update();
    } else this.advance(wasOpen);
    return true;
  }

  advance(labelledAnOpenRow) {
    const isLast = this.pageIndex === this.pages.length - 1;
    if (this.reviewing) return isLast ? this.finish(true) : this.goToPage(this.pageIndex + 1);
    const hasOpen = (page) => page.some((row) => isOpen(row.key));
    let next = this.pages.findIndex((page, index) => index > this.pageIndex && hasOpen(page));
    if (next < 0) next = this.pages.findIndex(hasOpen);
    if (next >= 0) return this.goToPage(next);
    this.goToPage(isLast ? this.pageIndex : this.pageIndex + 1);
    if (labelledAnOpenRow) this.finish(false);
  }

  turnPage(step) {
    if (this.pages[this.pageIndex + step]) this.goToPage(this.pageIndex + step);
  }

  undo() {
    if (store.saveError) return;
    const rows = undo().map((key) => store.byKey.get(key));
    if (!rows.length) return;
    if (!this.rows.includes(rows[0])) this.openRound(rows[0].round);
    this.goToPage(this.pages.findIndex((page) => page.includes(rows[0])), rows[0]);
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
    const index = this.page.indexOf(this.cursor) + across + down * columns;
    if (!this.page[index]) return across ? this.turnPage(across) : undefined;
    this.cursor = this.page[index];
    this.update();
    this.focus();
  }

  onKey(event) {
    const { target, key } = event;
    if (byId("label").hidden || document.querySelector("dialog[open]") || event.defaultPrevented) return;
    if (target === this.choices.search || target.matches("select")) return;
    const isPress = key === "Enter" || key === " ";
    if (isPress && target.matches("button, summary, [type=checkbox]")) return;
    const inNumber = target === this.choices.number;
    if (inNumber && (target.value || key === "Enter" || /^[-+.,\d]$/.test(key))) return;
    const hasModifier = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    const action = hasModifier ? key === "z" && (() => this.undo()) : this.actionFor(event);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || key in ARROWS) action(); // a key that is held down labels one row only
  }

  actionFor({ key, shiftKey }) {
    const { isGrid, layouts } = this;
    if (key in ARROWS) {
      const [across, down] = ARROWS[key];
      if (isGrid) return () => this.moveCursor(ARROWS[key]);
      if (shiftKey) return () => this.zoom.move(-PAN_PIXELS * across, -PAN_PIXELS * down);
      return across ? () => this.turnPage(across) : () => this.stage.querySelector(".cells")?.scrollBy(0, PAN_PIXELS * down);
    }
    const label = this.choices.classOfShortcut(key.toLowerCase());
    if (label !== undefined) return () => this.choose(label);
    const zoomIn = () => (isGrid ? this.lookCloser() : this.zoom.scaleBy(1.5));
    return {
      enter: () => this.confirm(),
      "?": () => this.choose(IMPOSSIBLE),
      "/": () => this.choices.search.focus(),
      u: () => this.undo(),
      g: () => this.arrange(layouts[(layouts.indexOf(this.layout) + 1) % layouts.length]),
      z: isGrid && (() => this.selectAll()),
      " ": isGrid && (() => this.toggle(this.cursor)),
      "+": zoomIn,
      "=": zoomIn,
      "*": () => this.brighten(),
      "-": () => this.zoom.scaleBy(1 / 1.5),
      escape: () => (this.gridToReturnTo ? this.arrange(this.gridToReturnTo) : this.zoom.reset()),
      pageup: () => this.turnPage(-1),
      pagedown: () => this.turnPage(1),
    }[key.toLowerCase()];
  }
}
