// What the page knows: the campaign's folder as the server last read it, and the labels on their way there.
// A batch of labels is waiting, then saved, and leaves `pending` once the server has read it back.

import { browserStorage, sentence, sleep, tabStorage } from "./dom.js";

export const CANNOT_TELL = "?";
const POLL_MS = 1000;
const RETRY_MS = 2000;
const TIMEOUT_MS = 20000;
const MAX_HISTORY = 500;

export const store = {
  // From the server, which names more fields in snapshot.py and session.py.
  rows: [],
  byKey: new Map(),
  rounds: [],
  answers: {},
  classes: [],
  findings: {},
  jobs: [],
  errors: {},
  versions: {},
  // Of this tab.
  person: "",
  wantsFindings: false,
  dataAnswers: {}, // by key, the data's own labels of rows that were opened to be corrected
  pending: [], // the oldest first
  history: [], // the actions that can be undone, the oldest first
  lastAction: null, // { text, keys }
  readError: "", // why the folder cannot be followed for now
  saveError: "", // why saving fails for now; the page keeps trying
  refusal: "", // why the last action has failed for good
};

const events = new EventTarget();
export const on = (name, listener) => events.addEventListener(name, (event) => listener(event.detail));
const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export function update(changes) {
  Object.assign(store, changes);
  emit("change");
}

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
    if (response.ok) return await response.json();
  } catch {
    throw new Error("domi label does not answer. Start it again, and open the address that it prints");
  }
  const reply = await response.json().catch(() => ({}));
  const restarted = "domi label was started anew. Open the address that it has printed";
  const cause = reply.error ?? (response.status === 403 ? restarted : response.statusText);
  throw Object.assign(new Error(cause), { status: response.status });
}

// Following the folder

let clockOffset = 0; // the browser may run on another computer, behind a tunnel
let lastSync = Promise.resolve();
let wake = () => {};

export const sync = () => (lastSync = lastSync.then(fetchState));

// The server sends only the parts whose version the page does not have.
async function fetchState() {
  const saved = store.pending.filter((batch) => batch.isSaved);
  const query = new URLSearchParams({ ...store.versions, analyse: store.wantsFindings && !unsavedCount() ? "1" : "" });
  const reply = await callApi(`state?${query}`).catch((error) => update({ readError: error.message, jobs: [] }));
  if (!reply) return;
  const { campaign, labels, now, ...changes } = reply;
  if (campaign) {
    const rows = campaign.rows.map(([key, round, kind, domain, name, random, burst, group, hasCells]) => (
      { key, round, kind, domain, name, random, burst, group, hasCells }
    ));
    Object.assign(changes, campaign, { rows, byKey: new Map(rows.map((row) => [row.key, row])) });
  }
  clockOffset = now - Date.now();
  const pending = store.pending.filter((batch) => reply.readError || !saved.includes(batch));
  update({ ...changes, ...labels, pending, isStale: reply.isStale || pending.length > 0 });
}

async function follow() {
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const start = performance.now();
    await sync();
    await sleep(Math.min(3 * (performance.now() - start), 5 * POLL_MS)); // a large folder is slow to read
    await Promise.race([woken, sleep(POLL_MS)]);
  }
}

// Earlier releases stored a batch as { name, person, entries }, with its time in its name.
function upgraded(batch) {
  if (batch.path) return batch;
  const time = Number(batch.name.split(":")[3]);
  const entries = batch.entries.map(({ overrules, ...entry }) => entry);
  const shown = Object.fromEntries(entries.map(({ key, label }) => [key, label ? [label] : []]));
  return { name: batch.name, path: "labels", body: { person: batch.person, action: `at ${time}`, time, entries }, shown };
}

export async function openCampaign() {
  await sync();
  if (!store.id) throw new Error(store.readError);
  const history = tabStorage.get(`domi:${store.id}:history`, []);
  // The batches of a tab that was closed or reloaded before they were saved.
  const leftovers = browserStorage.names(`domi:${store.id}:waiting:`).flatMap((name) => browserStorage.get(name, []));
  update({ history, lastAction: history.at(-1), pending: leftovers.map(upgraded) });
  for (const name of ["focus", "visibilitychange"]) addEventListener(name, () => wake());
  saveAll();
  follow();
}

export const isWorking = (job) => store.jobs.includes(job);

// A row's labels

// Those that were neither corrected nor overruled.
export const answersOf = (key) => (store.answers[key] ?? []).filter(({ effective }) => effective);

export function labelsOf(key) {
  const batch = store.pending.findLast(({ shown }) => shown[key]);
  if (batch) return { labels: batch.shown[key], saved: Boolean(batch.isSaved), isPending: true };
  return { labels: [...new Set(answersOf(key).map(({ label }) => label))], saved: true };
}

export const isOpen = (key) => labelsOf(key).labels.length === 0;

export const openRows = () => store.rows.filter(({ key, round }) => round > 0 && isOpen(key));

export function isSaved(key) {
  const batch = store.pending.findLast(({ shown, isSaved }) => isSaved && shown[key]);
  return (batch?.shown[key] ?? answersOf(key)).length > 0;
}

export const displayName = (label) => (label === CANNOT_TELL ? "cannot tell" : label);

// Actions. Each is plain data, so that it can still be undone after a reload.

export function setPerson(person) {
  tabStorage.set("domi:person", person);
  browserStorage.set("domi:person", person);
  if (store.person && store.person !== person) setHistory([], null);
  update({ person });
}

function setHistory(history, lastAction) {
  tabStorage.set(`domi:${store.id}:history`, history);
  update({ history, lastAction, refusal: "" });
}

const record = (action) => setHistory([...store.history.slice(-MAX_HISTORY), action], action);

// All answers of a row, with those that only the data shows, such as a label of its own.
export function answersInReview(key) {
  return [...answersOf(key), ...(store.dataAnswers[key] ?? store.findings.otherAnswers?.[key] ?? [])];
}

// `choices` are { key, label, suggested, reviewed }. Only a reviewed one overrules other people.
// `place` comes back with the event "undone". Returns false while saving fails.
export function giveLabels(choices, place) {
  if (store.saveError) return false;
  const keys = choices.map(({ key }) => key);
  const before = Object.fromEntries(keys.map((key) => [key, labelsOf(key).labels]));
  const entries = choices.map((choice) => {
    const seen = choice.reviewed ? [...(store.answers[choice.key] ?? []), ...answersInReview(choice.key)] : [];
    return { ...choice, overrules: [...new Set(seen.filter(({ label }) => label !== choice.label).map(({ id }) => id))] };
  });
  const action = crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");
  queueBatch("labels", { action, entries }, Object.fromEntries(choices.map(({ key, label }) => [key, [label]])));
  const labels = [...new Set(choices.map(({ label }) => displayName(label)))].join(", ");
  const rows = keys.length === 1 ? store.byKey.get(keys[0]).name : `${keys.length} rows`;
  record({ text: `${labels} for ${rows}`, keys, place, undo: { path: "undo", body: { action }, before } });
  return true;
}

// Posts any other action. If the reply names a request as its `undo`, the action can be undone.
export async function perform(text, path, body) {
  const reply = await callApi(path, { person: store.person, ...body });
  const action = { text, keys: [], undo: reply.undo };
  if (reply.undo) record(action);
  else setHistory(store.history, action);
  await sync();
  return reply;
}

export const canUndo = () => store.history.length > 0 && !store.saveError;

export async function undo() {
  if (!canUndo()) return;
  const action = store.history.at(-1);
  const { path, body, before } = action.undo;
  setHistory(store.history.slice(0, -1), { text: action.text, keys: action.keys, isUndone: true });
  if (before) queueBatch(path, body, before);
  else {
    await callApi(path, { person: store.person, ...body }).catch((error) => (
      update({ lastAction: action, refusal: `That could not be undone. ${sentence(error.message)}` })
    ));
    await sync();
  }
  emit("undone", action);
}

// Saving

const nextUnsaved = () => store.pending.find((batch) => !batch.isSaved);
export const unsavedCount = () => store.pending.reduce((sum, batch) => sum + (batch.isSaved ? 0 : Object.keys(batch.shown).length), 0);

let lastTime = 0;

// `shown` has the labels that its rows show meanwhile. It keeps its time however late it is saved, and
// also goes to the browser's storage, so that it survives a reload.
function queueBatch(path, fields, shown) {
  lastTime = Math.max(Date.now() + clockOffset, lastTime + 1);
  const body = { ...fields, person: store.person, time: lastTime };
  const batch = { name: `domi:${store.id}:waiting:${lastTime}`, path, body, shown };
  browserStorage.set(batch.name, batch);
  const isIdle = !nextUnsaved();
  update({ pending: [...store.pending, batch], isStale: true });
  if (isIdle) saveAll();
}

async function saveAll() {
  for (let batch; (batch = nextUnsaved());) {
    const { name, path, body } = batch;
    const isStored = () => Boolean(browserStorage.get(name));
    const wasStored = isStored();
    const error = await callApi(path, body).then(() => null, (failure) => failure);
    if (error?.status === 400) {
      update({ pending: store.pending.filter((other) => other !== batch) });
      setHistory(store.history.filter((action) => action.undo.body?.action !== body.action), null);
      update({ refusal: `The last label was not saved. ${sentence(error.message)}` });
    } else if (error) {
      update({ saveError: error.message });
      await sleep(RETRY_MS);
      if (!wasStored || isStored()) continue; // or else another tab has saved it meanwhile
    }
    batch.isSaved = true;
    browserStorage.remove(name);
    update({ saveError: "" });
    wake();
  }
}
