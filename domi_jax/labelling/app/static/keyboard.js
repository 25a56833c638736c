// Tells commands from typing, and one press from a repeated one, for every view.
// A letter is a command only if it stands alone, so that no word can set one off.

import { currentView } from "./shell.js";
import { undo } from "./store.js";

export const PAUSE_MS = 500; // longer than the time between two letters of a word

export const hasModifier = (event) => (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
export const isCharacter = (event) => [...event.key].length === 1 && !hasModifier(event);
const isField = (element) => element.matches("textarea, input:not([type=checkbox], [type=radio])");

let word = "";
let timer;

function endWord() {
  const letters = [...word.toLowerCase()];
  word = "";
  if (new Set(letters).size !== 1) return;
  const command = currentView.onLetter ? currentView.onLetter(letters[0]) : letters[0] === "u" && undo;
  if (command) letters.forEach(() => command());
}

function onKey(event) {
  const { key, target } = event;
  if (!key || !currentView) return;
  const isTyping = isField(target) && !(target.id === "number" && !target.value);
  if (event.repeat && (key === "Enter" || (isCharacter(event) && (word || !isTyping)))) return event.preventDefault();
  if (document.querySelector("dialog[open]")) return;
  if (isCharacter(event) && (word || (!isTyping && /\p{L}/u.test(key)))) {
    word += key;
    clearTimeout(timer);
    timer = setTimeout(endWord, PAUSE_MS);
  } else if (["Enter", "Escape", "Backspace"].includes(key)) word = "";
  if ((event.ctrlKey || event.metaKey) && key === "z" && !(isField(target) && target.value)) {
    event.preventDefault();
    if (!event.repeat) undo();
  } else currentView.onKey?.(event);
}

addEventListener("keydown", onKey);

// The second click of a double click would reach whatever has taken the first one's place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not(.repeats)")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
