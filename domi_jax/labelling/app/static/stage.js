// The rows in front of the person: one at full size, or a grid of tiles.

import { byId, make } from "./dom.js";
import { hasPicture, itemOf, largeItemOf } from "./items.js";
import { Sight } from "./sight.js";
import { Zoom } from "./zoom.js";

const SMALLEST_PICTURE = { wide: 120, narrow: 88 }; // pixels across; a grid of more pictures scrolls
const PICTURE_SHAPE = 1.4;
const MARGIN_PIXELS = 12; // below the last row, where nothing is to be seen

export class Stage {
  element = byId("stage");
  zoom = new Zoom(this.element);
  tiles = new Map(); // by key

  constructor({ onTileClick, onTileDoubleClick }) {
    Object.assign(this, { onTileClick, onTileDoubleClick });
    new ResizeObserver(() => this.fit()).observe(this.element);
    this.element.onscroll = () => this.markOverflow();
  }

  // Returns false if it shows these rows already.
  show(rows, isGrid) {
    const content = `${isGrid} ${rows.map(({ key }) => key)}`;
    if (content === this.content) return false;
    this.content = content;
    const items = new Map(rows.map((row) => [row.key, isGrid ? itemOf(row, true) : largeItemOf(row)]));
    this.sight?.close();
    this.sight = new Sight(items);
    this.tiles = new Map(isGrid ? rows.map((row) => [row.key, this.tile(row, items.get(row.key))]) : []);
    const className = `grid ${rows.every(hasPicture) ? "pictures" : "texts"}`;
    const grid = make("div", { className, role: "listbox", ariaMultiSelectable: true, ariaLabel: "Rows" }, ...this.tiles.values());
    this.element.replaceChildren(...(isGrid ? [grid] : [...items.values()].map(({ element }) => element)));
    this.element.scrollTop = 0;
    this.fit();
    this.zoom.reset();
    this.ready = Promise.all([...items.values()].map(({ ready }) => ready));
    this.ready.then(() => {
      if (content !== this.content) return;
      this.markOverflow();
      this.zoom.reset();
    });
    return true;
  }

  fit() {
    this.fitPictures();
    this.markOverflow();
  }

  markOverflow() {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    this.element.classList.toggle("has-more", scrollHeight - scrollTop - clientHeight > MARGIN_PIXELS);
  }

  tile({ key, name }, item) {
    const events = { onclick: () => this.onTileClick(key), ondblclick: () => this.onTileDoubleClick(key) };
    return make("div", { className: "tile", role: "option", tabIndex: -1, title: name, ...events }, item.element, make("footer"));
  }

  // Uses the number of columns that makes the pictures largest.
  fitPictures() {
    const grid = this.element.querySelector(".pictures");
    const { offsetWidth: width, offsetHeight: height } = this.element;
    if (!grid || !width) return;
    const count = this.tiles.size;
    const smallest = SMALLEST_PICTURE[width < 600 ? "narrow" : "wide"];
    const size = (columns) => Math.min(width / columns, (height / Math.ceil(count / columns)) * PICTURE_SHAPE);
    const options = Array.from({ length: Math.max(Math.min(count, Math.floor(width / smallest)), 1) }, (_, index) => index + 1);
    const [columns] = options.sort((a, b) => size(b) - size(a) || b - a);
    const lowest = smallest / PICTURE_SHAPE;
    grid.style.gridTemplate = `repeat(${Math.ceil(count / columns)}, minmax(${lowest}px, 1fr)) / repeat(${columns}, minmax(0, 1fr))`;
  }

  get columns() {
    const tiles = [...this.tiles.values()];
    return tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
  }
}
