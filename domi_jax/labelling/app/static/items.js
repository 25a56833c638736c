// One row on the page: its photo, its text or its cells, and its label.

import { make, sleep } from "./dom.js";
import { callApi, displayName, labelsOf, store } from "./store.js";

const COLOURS = ["#4d6b00", "#0067a3", "#b84a00", "#00714f", "#8a3f8f", "#7a6400", "#b0245c", "#3c4fb0", "#00707d", "#6b4a2b"];
const CACHE_SIZE = 12;
const RETRY_MS = 700;

// A class's colour goes with its key, and so stays as that does.
export const colourOf = (label) => COLOURS[store.classes.find(({ name }) => name === label)?.key] ?? "#565d66";

export function chip(label, { unsure = false, suffix = "" } = {}) {
  const element = make("span", { className: unsure ? "chip unsure" : "chip", dir: "auto" }, displayName(label) + suffix);
  element.style.setProperty("--colour", colourOf(label));
  return element;
}

export function chipsOf(key) {
  const { labels, saved } = labelsOf(key);
  return labels.map((label) => chip(label, saved ? {} : { unsure: true, suffix: " (not saved yet)" }));
}

export const hasPicture = (row) => row.kind === "photo" || row.kind === "molecule";

// Returns { element, ready, failed }, where `ready` is a promise. A row that no round has asked for
// brings its own `pictureUrl` or `cells`.
export function itemOf(row, small = false) {
  const item = { element: make("div", { className: `item ${row.kind}` }), failed: false };
  const parts = [];
  if (hasPicture(row)) parts.push(pictureOf(row, small, item.element));
  if (!hasPicture(row) || (row.hasCells && !small)) parts.push(cellsOf(row));
  item.ready = Promise.all(parts).then(
    (elements) => item.element.replaceChildren(...elements),
    (error) => {
      item.failed = true;
      item.element.replaceChildren(make("p", { className: "message" }, `This cannot be shown: ${error.message}.`));
    },
  );
  return item;
}

// The server answers 503 while it is still reading the data, so try again until it is done.
async function pictureOf(row, small, container) {
  const address = row.pictureUrl ?? `picture/${row.key}${small ? "?small" : ""}`;
  for (;;) {
    const image = make("img", { src: address, alt: row.name, draggable: false });
    if (await image.decode().then(() => true, () => false)) return make("div", { className: "frame" }, image);
    const response = await fetch(address).catch(() => null);
    if (response?.status !== 503) {
      const reply = await response?.json().catch(() => null);
      throw new Error(reply?.error ?? "the picture did not arrive");
    }
    container.replaceChildren(make("p", { className: "message" }, "Reading the data…"));
    await sleep(RETRY_MS);
  }
}

async function cellsOf(row) {
  const cells = row.cells ?? (await callApi(`cells/${row.key}`)).cells;
  const texts = cells.filter(([, , isText]) => isText);
  const others = cells.filter(([, , isText]) => !isText);
  return make(
    "div",
    { className: "cells" },
    ...texts.flatMap(([name, text]) => [
      texts.length > 1 && make("div", { className: "note" }, name),
      make("p", { dir: "auto" }, text),
    ]),
    make("dl", {}, ...others.map(([name, cell]) => make("div", {}, make("dt", {}, name), make("dd", { dir: "auto" }, cell)))),
    !cells.length && make("p", {}, `${row.name} of ${row.domain}`),
  );
}

const largeItemCache = new Map();

// A row at full size, from a cache of the latest ones. The view loads the next few rows ahead.
export function largeItemOf(row) {
  const cached = largeItemCache.get(row.key);
  const item = cached && !cached.failed ? cached : itemOf(row);
  largeItemCache.delete(row.key);
  largeItemCache.set(row.key, item);
  if (largeItemCache.size > CACHE_SIZE) largeItemCache.delete(largeItemCache.keys().next().value);
  return item;
}
