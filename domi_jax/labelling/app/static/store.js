// The campaign as the page knows it, and the saving of labels.
// A label is in `answers` only once the server has it on disk. Until then it is `waiting`.

import { kept } from "./dom.js";

export const IMPOSSIBLE = "?";
const RETRY_MS = 2000;
const POLL_MS = 500;
const TIMEOUT_MS = 20000;

export const store = {
  person: kept.get("domi:person", ""),
  rows: [],
  byKey: new Map(),
  answers: {},
  classes: [],
  waiting: [], // batches, the oldest first
  undone: [], // for each batch, the one that takes it back
  failure: "",
  refusal: "",
  analysis: { jobs: [], errors: {}, findings: {} },
};

const events = new EventTarget();
export const on = (name, listener) => events.addEventListener(name, listener);
const tell = (name) => events.dispatchEvent(new Event(name));

export async function call(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  };
  let response;
  try {
    response = await fetch(`api/${path}`, post);
  } catch {
    throw new Error("domi label does not answer. Start it again, and open the address that it prints");
  }
  if (response.ok) return response.json();
  const said = await response.json().catch(() => ({}));
  const restarted = "domi label was started anew. Open the address that it has printed";
  const cause = said.error ?? (response.status === 403 ? restarted : response.statusText);
  throw Object.assign(new Error(cause), { status: response.status });
}

export async function loadCampaign() {
  const { name, id, request, rows, ...answers } = await call("campaign");
  Object.assign(store, { name, id, request });
  store.rows = rows.map(([key, round, kind, domain, name, random, burst, group, hasCells]) => (
    { key, round, kind, domain, name, random, burst, group, hasCells }
  ));
  store.byKey = new Map(store.rows.map((row) => [row.key, row]));
  takeAnswers(answers);
}

let saves = 0;

// Other tabs and other people write to the same folder.
export async function loadAnswers() {
  const before = saves;
  const found = await call("answers");
  if (before === saves && !store.waiting.length) takeAnswers(found);
}

export function takeAnswers({ task, unit, classes, answers }) {
  Object.assign(store, { task, unit, answers });
  // A class keeps its key for as long as it is in use.
  const known = new Set(classes);
  const order = kept.get(`domi:${store.id}:classes`, []).filter((name) => known.has(name));
  store.classes = [...new Set([...order, ...classes])];
  tell("change");
}

export const standing = (key) => (store.answers[key] ?? []).filter((answer) => answer.stands);
const isMine = (answer) => answer.person.toLowerCase() === store.person.toLowerCase();

// What the row shows: a label that is still on its way, or else those that stand.
export function labelsOf(key) {
  for (const batch of store.waiting.toReversed()) {
    const entry = batch.entries.find((each) => each.key === key);
    if (entry) return { labels: entry.label ? [entry.label] : [], saved: false };
  }
  return { labels: [...new Set(standing(key).map((answer) => answer.label))], saved: true };
}

export const isOpen = (key) => labelsOf(key).labels.length === 0;
export const isSaved = (key) => standing(key).length > 0;

// `choices` are { key, label, suggested, reviewed }. A person who sees another's label overrules it.
export function give(choices) {
  const entries = choices.map((choice) => {
    const given = [...(store.answers[choice.key] ?? []).filter((answer) => !isMine(answer)),
      ...(store.analysis.findings.disagreements?.[choice.key] ?? [])];
    const overrules = given.filter((answer) => answer.label !== choice.label).map((answer) => answer.text);
    return { ...choice, overrules: [...new Set(overrules)] };
  });
  store.undone.push(entries.map(({ key }) => myLastEntry(key)));
  if (store.task === "classification") {
    const labels = entries.map(({ label }) => label).filter((label) => label !== IMPOSSIBLE);
    store.classes = [...new Set([...store.classes, ...labels])];
    kept.set(`domi:${store.id}:classes`, store.classes);
  }
  send(entries);
}

function myLastEntry(key) {
  const waiting = store.waiting.flatMap((batch) => batch.entries).findLast((entry) => entry.key === key);
  const { label = "", suggested, reviewed, overrules } = waiting ?? store.answers[key]?.find(isMine) ?? {};
  return { key, label, suggested, reviewed, overrules };
}

// Gives the keys of the rows that it has changed.
export function undo() {
  const entries = store.undone.pop() ?? [];
  if (entries.length) send(entries);
  return entries.map(({ key }) => key);
}

let batches = 0;

function send(entries) {
  const name = `domi:${store.id}:waiting:${Date.now()}:${String(batches++).padStart(9, "0")}`;
  const batch = { name, person: store.person, entries };
  kept.set(name, batch);
  store.waiting.push(batch);
  store.refusal = "";
  if (store.waiting.length === 1) saveAll();
  tell("change");
}

// Those of a tab that was closed or reloaded before they were saved.
export async function sendLeftovers() {
  store.waiting = kept.names(`domi:${store.id}:waiting:`).map((name) => kept.get(name)).filter(Boolean);
  if (!store.waiting.length) return;
  await saveAll();
  await loadAnswers(); // they may have brought a new class
}

async function saveAll() {
  while (store.waiting.length) {
    const [{ name, person, entries }] = store.waiting;
    try {
      const { texts } = await call("labels", { person, entries });
      entries.forEach((entry, at) => noteSaved({ ...entry, person, text: texts[at], stands: true }));
    } catch (error) {
      if (error.status !== 400) {
        store.failure = error.message;
        tell("change");
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
        continue;
      }
      store.refusal = error.message;
    }
    saves += 1;
    store.failure = "";
    store.waiting.shift();
    kept.set(name, undefined);
    tell("change");
    tell("saved");
  }
}

function noteSaved(answer) {
  const others = (store.answers[answer.key] ?? [])
    .filter((other) => other.person.toLowerCase() !== answer.person.toLowerCase())
    .map((other) => ({ ...other, stands: !answer.overrules?.includes(other.text) }));
  store.answers[answer.key] = answer.label ? [...others, answer] : others;
}

let watching;

// Resolves once the server has no more work in hand.
export function watchAnalysis() {
  watching ??= (async () => {
    try {
      do {
        store.analysis = await call("analysis");
        tell("analysis");
        if (store.analysis.jobs.length) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      } while (store.analysis.jobs.length);
    } catch (error) {
      store.analysis = { ...store.analysis, jobs: [], errors: { analysis: error.message } };
      tell("analysis");
    }
    watching = undefined;
  })();
  return watching;
}

let analysed = 0;

export async function updateAnalysis() {
  if (analysed !== saves || store.analysis.errors.analysis) {
    analysed = saves;
    await call("analysis", {}).catch(() => {}); // watching tells why
  }
  return watchAnalysis();
}
