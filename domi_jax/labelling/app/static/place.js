// Where the person is in the Label view. A place is plain data, and each function here gives the next one.
//   round: its number
//   review: { keys, returnTo } while rows get a second look, in place of the round's
//   layout: "one", "burst" or "group"
//   cursor: the key of the current row
//   isCloser: the cursor's row is shown alone, above its grid
//   ticks: by key, whether a grid's label would go to that row. An open row that was unticked stays so.

import { isOpen, openRows, store } from "./store.js";

const MAX_TILES = 100;
let cached = {};

// The place's rows, the layouts that suit them, and the pages into which its layout splits them.
export function arrangement({ round, review, layout }) {
  const name = JSON.stringify([round, review?.keys, layout]);
  if (cached.name === name && cached.source === store.rows) return cached;
  const rows = review ? review.keys.flatMap((key) => store.byKey.get(key) ?? []) : store.rows.filter((row) => row.round === round);
  const hasBursts = new Set(rows.map((row) => row.burst)).size < rows.length;
  const layouts = review ? ["one"] : ["one", ...(hasBursts ? ["burst"] : []), "group"];
  const field = layout !== "one" && layouts.includes(layout) ? layout : "key";
  const groups = new Map();
  for (const row of rows) {
    if (!groups.has(row[field])) groups.set(row[field], [[]]);
    const pages = groups.get(row[field]);
    if (pages.at(-1).length === MAX_TILES) pages.push([]);
    pages.at(-1).push(row);
  }
  const pages = [...groups.values()].flat();
  const indexOf = new Map(pages.flatMap((page, index) => page.map(({ key }) => [key, index])));
  cached = { name, source: store.rows, rows, layouts, pages, indexOf, hasGrid: field !== "key" };
  return cached;
}

export const pageIndex = (place) => arrangement(place).indexOf.get(place.cursor);
export const pageOf = (place) => arrangement(place).pages[pageIndex(place)] ?? [];
export const showsGrid = (place) => arrangement(place).hasGrid && !place.isCloser;
export const shownRows = (place) => pageOf(place).filter(({ key }) => !place.isCloser || key === place.cursor);
// The rows that a label would go to.
export const chosenRows = (place) => shownRows(place).filter(({ key }) => !showsGrid(place) || place.ticks[key]);

const firstOpen = (rows) => rows.find(({ key }) => isOpen(key));
const ticksFor = (rows, isTicked) => Object.fromEntries(rows.map(({ key }) => [key, isTicked(key)]));

// Arriving at a grid ticks its open rows.
export function arrived(place, changes) {
  const next = { ...place, isCloser: false, ...changes };
  const unticked = Object.fromEntries(Object.entries(next.ticks).filter(([key, isTicked]) => !isTicked && isOpen(key)));
  return { ...next, ticks: { ...ticksFor(arrangement(next).hasGrid ? pageOf(next) : [], isOpen), ...unticked } };
}

// Without a number, the latest round that has an open row.
export function atRound(place, number) {
  const open = openRows();
  const round = number ?? (open.length ? open : store.rows).reduce((last, row) => Math.max(last, row.round), 0);
  const { rows } = arrangement({ ...place, round, review: null });
  return arrived(place, { round, review: null, cursor: (firstOpen(rows) ?? rows[0])?.key });
}

export function atPage(place, index) {
  const page = arrangement(place).pages[index];
  return page ? arrived(place, { cursor: (firstOpen(page) ?? page[0]).key }) : place;
}

export const withTicks = (place, rows, isTicked) => ({ ...place, ticks: { ...place.ticks, ...ticksFor(rows, isTicked) } });

// Where to go on once the chosen rows have their label, or null if nothing is left to do.
export function afterLabelling(place) {
  const { pages } = arrangement(place);
  const [index, page] = [pageIndex(place), pageOf(place)];
  if (place.review) return pages[index + 1] ? atPage(place, index + 1) : null;
  if (firstOpen(page)) return { ...withTicks(place, shownRows(place), isOpen), isCloser: false };
  const later = pages.findIndex((other, position) => position > index && firstOpen(other));
  const next = later < 0 ? pages.findIndex(firstOpen) : later;
  return next < 0 ? null : atPage(place, next);
}
