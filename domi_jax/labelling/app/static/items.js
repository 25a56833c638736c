// One row on the page: its photo, its text or its cells, and its label.

import { make } from "./dom.js";
import { IMPOSSIBLE, callApi, labelsOf, store } from "./store.js";

const COLOURS = ["#0067a3", "#b84a00", "#00714f", "#8a3f8f", "#7a6400", "#b0245c", "#3c4fb0", "#00707d", "#6b4a2b", "#4d6b00"];
const CACHE_SIZE = 12;
const RETRY_MS = 700;

export function colourOf(label) {
  const index = store.classes.indexOf(label);
  return index < 0 ? "#565d66" : COLOURS[index % COLOURS.length];
}

export function displayName(label) {
  if (label === IMPOSSIBLE) return "cannot tell";
  return store.task === "regression" && store.unit ? `${label} ${store.unit}` : label;
}

export function chip(label, { unsure = false, suffix = "" } = {}) {
  const element = make("span", { className: unsure ? "chip unsure" : "chip", dir: "auto" }, displayName(label) + suffix);
  element.style.setProperty("--colour", colourOf(label));
  return element;
}

export function chipsOf(key) {
  const { labels, saved } = labelsOf(key);
  return labels.map((label) => chip(label, saved ? {} : { unsure: true, suffix: " (not saved yet)" }));
}

// Returns { element, ready, shown, failed }. Once the promise `ready` has resolved, either `shown` or
// `failed` is true.
export function itemOf(row, small = false) {
  const item = { element: make("div", { className: `item ${row.kind}` }), shown: false };
  const hasPicture = row.kind === "photo" || row.kind === "molecule";
  const parts = [];
  if (hasPicture) parts.push(pictureOf(row, small, item.element));
  if (!hasPicture || (row.hasCells && !small)) parts.push(cellsOf(row));
  item.ready = Promise.all(parts).then(
    (elements) => {
      item.element.replaceChildren(...elements);
      item.shown = true;
    },
    (error) => {
      item.failed = true;
      item.element.replaceChildren(make("p", { className: "message" }, `This cannot be shown: ${error.message}.`));
    },
  );
  return item;
}

// The server answers 503 while it is still reading the data, so try again until it is done.
async function pictureOf(row, small, container) {
  const address = `picture/${row.key}${small ? "?small" : ""}`;
  for (;;) {
    const image = make("img", { src: address, alt: row.name, draggable: false });
    if (await image.decode().then(() => true, () => false)) return make("div", { className: "frame" }, image);
    const response = await fetch(address).catch(() => null);
    if (response?.status !== 503) {
      const reply = await response?.json().catch(() => null);
      throw new Error(reply?.error ?? "the picture did not arrive");
    }
    container.replaceChildren(make("p", { className: "message" }, "Reading the data…"));
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function cellsOf(row) {
  const { cells } = await callApi(`cells/${row.key}`);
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
