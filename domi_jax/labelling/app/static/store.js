// The campaign as the page knows it, and the saving of labels.
// A label is in `answers` only once the server has it on disk. Until then it is in `unsaved`.

import { browserStorage } from "./dom.js";

export const IMPOSSIBLE = "?";
const RETRY_MS = 2000;
const POLL_MS = 500;
const TIMEOUT_MS = 20000;

export const store = {
  person: browserStorage.get("domi:person", ""),
  rows: [],
  byKey: new Map(),
  answers: {},
  classes: [],
  unsaved: [], // batches of labels that the server has not confirmed, the oldest first
  undoStack: [], // for each batch, the entries that take it back
  saveError: "", // why saving fails for now; the page keeps trying
  rejection: "", // why the server has refused the last batch for good
  analysis: { jobs: [], errors: {}, findings: {} },
};

const events = new EventTarget();
export const on = (name, listener) => events.addEventListener(name, listener);
const emit = (name) => events.dispatchEvent(new Event(name));

// A GET request, or with a body a POST request. An error has the response's `status`.
export async function callApi(path, body) {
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
  const reply = await response.json().catch(() => ({}));
  const restarted = "domi label was started anew. Open the address that it has printed";
  const cause = reply.error ?? (response.status === 403 ? restarted : response.statusText);
  throw Object.assign(new Error(cause), { status: response.status });
}

export async function loadCampaign() {
  const { name, id, request, rows, ...answers } = await callApi("campaign");
  Object.assign(store, { name, id, request });
  store.rows = rows.map(([key, round, kind, domain, name, random, burst, group, hasCells]) => (
    { key, round, kind, domain, name, random, burst, group, hasCells }
  ));
  store.byKey = new Map(store.rows.map((row) => [row.key, row]));
  setAnswers(answers);
}

let saveCount = 0;

// Other tabs and other people write to the same folder. A reply that a save has overtaken is dropped.
export async function loadAnswers() {
  const savesBefore = saveCount;
  const reply = await callApi("answers");
  if (savesBefore === saveCount && !store.unsaved.length) setAnswers(reply);
}

export function setAnswers({ task, unit, classes, answers }) {
  Object.assign(store, { task, unit, answers });
  // Keep the stored order, so that a class keeps its keyboard shortcut for as long as it is in use.
  const known = new Set(classes);
  const order = browserStorage.get(`domi:${store.id}:classes`, []).filter((name) => known.has(name));
  store.classes = [...new Set([...order, ...classes])];
  emit("change");
}

// The row's answers that were neither corrected nor overruled.
export const effectiveAnswers = (key) => (store.answers[key] ?? []).filter((answer) => answer.effective);
const isMine = (answer) => answer.person.toLowerCase() === store.person.toLowerCase();

// What the row shows: its latest unsaved label, or else its effective ones.
export function labelsOf(key) {
  for (const batch of store.unsaved.toReversed()) {
    const entry = batch.entries.find((candidate) => candidate.key === key);
    if (entry) return { labels: entry.label ? [entry.label] : [], saved: false };
  }
  return { labels: [...new Set(effectiveAnswers(key).map((answer) => answer.label))], saved: true };
}

export const isOpen = (key) => labelsOf(key).labels.length === 0;
export const isSaved = (key) => effectiveAnswers(key).length > 0;

// `choices` are { key, label, suggested, reviewed }. A person who sees another's label overrules it.
export function giveLabels(choices) {
  const entries = choices.map((choice) => {
    const othersAnswers = [...(store.answers[choice.key] ?? []).filter((answer) => !isMine(answer)),
      ...(store.analysis.findings.disagreements?.[choice.key] ?? [])];
    const overrules = othersAnswers.filter((answer) => answer.label !== choice.label).map((answer) => answer.text);
    return { ...choice, overrules: [...new Set(overrules)] };
  });
  store.undoStack.push(entries.map(({ key }) => myLastEntry(key)));
  if (store.task === "classification") {
    const labels = entries.map(({ label }) => label).filter((label) => label !== IMPOSSIBLE);
    store.classes = [...new Set([...store.classes, ...labels])];
    browserStorage.set(`domi:${store.id}:classes`, store.classes);
  }
  queueBatch(entries);
}

function myLastEntry(key) {
  const unsavedEntry = store.unsaved.flatMap((batch) => batch.entries).findLast((entry) => entry.key === key);
  const latest = unsavedEntry ?? store.answers[key]?.find(isMine) ?? {};
  const { label = "", suggested, reviewed, overrules } = latest;
  return { key, label, suggested, reviewed, overrules };
}

// Takes back the last batch, and returns the keys of its rows.
export function undo() {
  const entries = store.undoStack.pop() ?? [];
  if (entries.length) queueBatch(entries);
  return entries.map(({ key }) => key);
}

let batchCount = 0;

// The batch also goes to localStorage, so that it survives a reload before it is saved.
function queueBatch(entries) {
  const name = `domi:${store.id}:waiting:${Date.now()}:${String(batchCount++).padStart(9, "0")}`;
  const batch = { name, person: store.person, entries };
  browserStorage.set(name, batch);
  store.unsaved.push(batch);
  store.rejection = "";
  if (store.unsaved.length === 1) saveAll();
  emit("change");
}

// Sends the batches of a tab that was closed or reloaded before they were saved.
export async function sendLeftovers() {
  store.unsaved = browserStorage.keysStartingWith(`domi:${store.id}:waiting:`).map((name) => browserStorage.get(name)).filter(Boolean);
  if (!store.unsaved.length) return;
  await saveAll();
  await loadAnswers(); // they may have brought a new class
}

async function saveAll() {
  while (store.unsaved.length) {
    const [{ name, person, entries }] = store.unsaved;
    try {
      const { texts } = await callApi("labels", { person, entries });
      entries.forEach((entry, index) => addSavedAnswer({ ...entry, person, text: texts[index], effective: true }));
    } catch (error) {
      if (error.status !== 400) {
        store.saveError = error.message;
        emit("change");
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
        continue;
      }
      store.rejection = error.message;
    }
    saveCount += 1;
    store.saveError = "";
    store.unsaved.shift();
    browserStorage.set(name, undefined);
    emit("change");
    emit("saved");
  }
}

function addSavedAnswer(answer) {
  const others = (store.answers[answer.key] ?? [])
    .filter((other) => other.person.toLowerCase() !== answer.person.toLowerCase())
    .map((other) => ({ ...other, effective: !answer.overrules?.includes(other.text) }));
  store.answers[answer.key] = answer.label ? [...others, answer] : others;
}

let polling;

// Polls the server's analysis, and resolves once no job is running.
export function watchAnalysis() {
  polling ??= (async () => {
    try {
      do {
        store.analysis = await callApi("analysis");
        emit("analysis");
        if (store.analysis.jobs.length) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      } while (store.analysis.jobs.length);
    } catch (error) {
      store.analysis = { ...store.analysis, jobs: [], errors: { analysis: error.message } };
      emit("analysis");
    }
    polling = undefined;
  })();
  return polling;
}

let saveCountAtLastAnalysis = 0;

// Has the server compute the scores again, if labels were saved since or the last attempt failed.
export async function updateAnalysis() {
  if (saveCountAtLastAnalysis !== saveCount || store.analysis.errors.analysis) {
    saveCountAtLastAnalysis = saveCount;
    await callApi("analysis", {}).catch(() => {}); // watchAnalysis reports the error
  }
  return watchAnalysis();
}
