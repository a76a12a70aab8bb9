// The editor's commands and their keys. The buttons, the keyboard and the list of keys are all made from this table.
// A command's name is also its row in words.json, and its method in editor.js.

import { h, isComposing, openDialog } from "./dom.js";
import { t } from "./words.js";

const ON_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);
const GROUPS = {
  listening: {
    play: "Tab",
    replay: "Shift+Tab",
    playOn: "Ctrl+P",
    slower: "Ctrl+,",
    faster: "Ctrl+.",
    zoomIn: "Alt+PageUp",
    zoomOut: "Alt+PageDown",
    searchSound: "Ctrl+G",
  },
  correcting: {
    accept: "Enter",
    notSure: "Shift+Enter",
    previousLine: "ArrowUp",
    nextLine: "ArrowDown",
    nextDoubt: "Ctrl+D",
    takeWord: "Ctrl+O",
    letters: "Ctrl+I",
    undo: "Ctrl+Z",
    redo: "Ctrl+Shift+Z",
  },
  shaping: {
    split: "Ctrl+Enter",
    merge: "Ctrl+J",
    startEarlier: "Alt+ArrowUp",
    startLater: "Alt+ArrowDown",
    endEarlier: "Ctrl+ArrowUp",
    endLater: "Ctrl+ArrowDown",
    addLine: "Ctrl+B",
    deleteLine: "Ctrl+Shift+D",
  },
  otherKeys: {
    speaker: "Ctrl+K",
    nthSpeaker: "Ctrl+1…9",
    replace: "Ctrl+F",
    export: "Ctrl+E",
    leaveLine: "Escape",
    keys: "F1",
  },
};
const KEYS = Object.assign({}, ...Object.values(GROUPS));
const COMMANDS = new Map([
  ...Object.entries(KEYS).map(([name, key]) => [key, name]),
  ["Ctrl+Y", "redo"],
  ["Ctrl+/", "keys"],
]);
const SIGNS = {
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  PageUp: "PgUp",
  PageDown: "PgDn",
  ...(ON_APPLE && { Ctrl: "⌘", Alt: "⌥" }),
};

export const shortcut = (name) => KEYS[name].replace(/\w+/g, (part) => SIGNS[part] ?? part);

/** The command that a key press asks for. Keys that make a letter, through AltGr or an input method, ask for none. */
export function commandOf(event) {
  if (isComposing(event) || event.getModifierState("AltGraph")) return undefined;
  const control = event.ctrlKey || event.metaKey;
  let key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  // A Cyrillic or Arabic layout has no Z, and a Czech one has its digits under Shift, so there the key's place counts.
  if (/^Digit/.test(event.code) || !/^[ -~]+$/.test(key))
    key = { Comma: ",", Period: "." }[event.code] ?? event.code.replace(/^Key|^Digit/, "");
  const pressed = [control && "Ctrl", event.altKey && "Alt", event.shiftKey && "Shift", key].filter(Boolean).join("+");
  return /^Ctrl\+[1-9]$/.test(pressed) ? "nthSpeaker" : COMMANDS.get(pressed);
}

export function showKeys() {
  const row = (name) => h("div", {}, h("dt", {}, t(name)), h("dd", {}, h("kbd", {}, shortcut(name))));
  const group = ([title, keys]) => h("section", {}, h("h3", {}, t(title)), h("dl", {}, Object.keys(keys).map(row)));
  return openDialog(
    t("keys"),
    [h("div", { class: "key-groups" }, Object.entries(GROUPS).map(group)), h("p", { class: "hint" }, t("pointerHelp"))],
    "wide",
  );
}
