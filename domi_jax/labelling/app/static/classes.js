// The view in which classes are renamed and merged. Only the campaign's record changes, and no label's file.

import { browseClass } from "./browse.js";
import { counted, make, redraw, sentence } from "./dom.js";
import { chip } from "./items.js";
import { Inquiry, fault, formatted, note } from "./results.js";
import { addView } from "./shell.js";
import { callApi, perform, store, update } from "./store.js";

const inquiry = new Inquiry("classes");
const [list, history, status] = [make("div", { id: "class-list" }), make("div", { id: "renamings" }), make("div", { role: "status" })];

// Null, or { old, step, new, error }, where the step is "rename", "choose" (a class to merge with) or "confirm".
let editing = null;
let undoError = "";

function edit(state) {
  editing = state;
  update({});
  list.querySelector("form :is(input, select, button)")?.focus();
  list.querySelector("form input")?.select();
}

// A name that another class has already is a merge, which waits for a yes.
async function submit(event) {
  event.preventDefault();
  const { old, step } = editing;
  const typed = event.target.elements.new?.value ?? editing.new;
  event.target.inert = true;
  try {
    const change = await callApi("classes/preview", { old, new: typed });
    if (change.isMerge && step !== "confirm") return edit({ old, step: "confirm", new: change.new });
    const text = step === "confirm" ? `Merged ${old} into ${change.new}` : `Renamed ${old} to ${change.new}`;
    await perform(text, "classes/rename", { ...change, isMerge: step !== "rename" });
    edit(null);
  } catch (error) {
    event.target.inert = false;
    edit({ ...editing, new: typed, error: error.message });
  }
}

function editor(entry, classes) {
  const cancel = make("button", { type: "button", onclick: () => edit(null) }, "Cancel");
  const others = classes.filter(({ name }) => name !== entry.name).map(({ name }) => new Option(name, name));
  const parts = {
    rename: () => [make("input", { type: "text", name: "new", value: editing.new ?? entry.name, required: true, maxLength: 200, dir: "auto", ariaLabel: "New name", autocomplete: "off" }), "Rename"],
    choose: () => [make("select", { name: "new", required: true, ariaLabel: "Merge into" }, new Option("Merge into…", ""), ...others), "Go on"],
    confirm: () => [make("span", {}, `Its ${counted(entry.labels, "label")} will count as `, chip(editing.new), "."), "Merge them"],
  };
  const [field, action] = parts[editing.step]();
  return make("form", { className: "field", onsubmit: submit }, field, make("button", { className: "primary" }, action), cancel, fault(editing.error));
}

function line(entry, classes) {
  const { name, labels, fromData } = entry;
  const key = store.classes.find((known) => known.name === name)?.key;
  const button = (text, step) => make("button", { ariaLabel: `${text} ${name}`, onclick: () => edit({ old: name, step }) }, text);
  return make(
    "div",
    { className: "class" },
    make("kbd", { className: key ? "" : "none" }, key),
    make("span", { className: "name" }, make("span", {}, chip(name)),
      make("button", { className: "link", onclick: () => browseClass(name) }, counted(labels, "label"), fromData > 0 && ` (${formatted(fromData)} from the data)`)),
    editing?.old === name ? editor(entry, classes) : make("span", { className: "field" }, button("Rename", "rename"), classes.length > 1 && button("Merge", "choose")),
  );
}

async function takeBack([old, name]) {
  undoError = await perform(`${name} is ${old} again`, "classes/undo", { old, new: name }).then(() => "", (error) => error.message);
  update({});
}

function renamings(steps) {
  const stepLine = (step, index) => make(
    "div",
    { className: "field" },
    make("span", {}, make("bdi", {}, step[0]), " is now ", make("bdi", {}, step[1])),
    index === 0 && make("button", { onclick: () => takeBack(step) }, "Take this back"),
  );
  return steps.length ? [make("h3", {}, "Renamed and merged, the latest first"), ...steps.toReversed().map(stepLine), fault(undoError)] : [];
}

function render(element) {
  if (!list.isConnected) {
    const about = "A new name holds for all labels: those given here, on sheets and in the data. None of their files is changed, so you can take it back.";
    element.append(make("h2", {}, "Classes"), note(about), list, status, history);
  }
  const { classes, steps = [], error, isWorking, lacksData } = inquiry.ask();
  if (editing && classes && !classes.some(({ name }) => name === editing.old)) editing = null;
  // Others' labels change the counts, which must not wipe a name that is being typed.
  const state = editing ? [editing, classes?.map(({ name }) => name)] : [classes, store.classes];
  redraw(list, state, () => classes?.map((entry) => line(entry, classes)) ?? []);
  redraw(history, [steps, undoError], () => renamings(steps));
  const remark = error ? sentence(error)
    : isWorking ? "Reading the data, which may have labels of its own…"
    : lacksData ? "The data cannot be read, so any labels of its own are not counted."
    : classes?.length === 0 && "There is no class yet. Type the first one in Label.";
  redraw(status, remark, () => [note(remark)]);
}

addView({
  name: "classes",
  title: "Classes",
  isOffered: () => store.task === "classification",
  onKey: (event) => event.key === "Escape" && edit(null),
  leave: () => (editing = null),
  render,
});
