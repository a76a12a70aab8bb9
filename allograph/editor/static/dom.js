// Elements, dialogs and notices. Text only ever enters the page as text nodes, so no transcript can become markup.

import { t } from "./words.js";

const SVG = "http://www.w3.org/2000/svg";
const NOTICE_SECONDS = 9;
const ICONS = {
  play: "M8 5.5v13l10.5-6.5z",
  pause: "M8.5 5.5v13M15.5 5.5v13",
  replay: "M5 12a7 7 0 1 0 2.2-5.1L5 9M5 4.5V9h4.5",
  playOn: "M4 6.5v11l8-5.5zM13 6.5v11l8-5.5z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  unsure: "M9 9a3 3 0 1 1 4.5 2.6c-1 .6-1.5 1.2-1.5 2.4M12 18v.1",
  edited: "M5 19l1-4L16 5l3 3L9 18z",
  draft: "M12 6a6 6 0 1 0 0 12 6 6 0 0 0 0-12",
  doubt: "M12 4v10M7.5 10l4.5 4.5 4.5-4.5M4 19.5q2-2 4 0t4 0 4 0 4 0",
  split: "M12 4v16M8 8l-4 4 4 4M16 8l4 4-4 4",
  merge: "M12 4v16M3.5 8l4 4-4 4M20.5 8l-4 4 4 4",
  undo: "M9 5L4.5 9.5 9 14M5 9.5h9.5a4.75 4.75 0 0 1 0 9.5H11",
  redo: "M15 5l4.5 4.5L15 14M19 9.5H9.5a4.75 4.75 0 0 0 0 9.5H13",
  search: "M10.5 4.5a6 6 0 1 0 0 12 6 6 0 0 0 0-12M15 15l5 5",
  zoomIn: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5L20 20M8 10.5h5M10.5 8v5",
  zoomOut: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5L20 20M8 10.5h5",
  replace: "M5 8.5h13M14.5 5L18 8.5 14.5 12M19 15.5H6M9.5 12L6 15.5 9.5 19",
  speaker: "M12 4.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7M5 20a7 5.5 0 0 1 14 0",
  export: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  keys: "M3 7h18v11H3zM7 11h.1M12 11h.1M17 11h.1M8 14.5h8",
  plus: "M12 6v12M6 12h12",
  minus: "M6 12h12",
  remove: "M5 7h14M10 7V4.5h4V7M7 7l1 13h8l1-13",
  close: "M6 6l12 12M18 6L6 18",
  theme: "M19.5 14.5a8 8 0 1 1-10-10 7 7 0 0 0 10 10z",
  warning: "M12 4l9 16H3zM12 10v4.5M12 17.3v.1",
};

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => build(document.createElementNS(SVG, tag), attributes, children);

/** Replace an element's children. Lists are flattened, and what is null or false is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}

export function iconButton(name, label, onclick) {
  return h("button", { type: "button", class: "quiet square", title: label, "aria-label": label, onclick }, icon(name));
}

export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** An input for the user's own language, which the browser must not correct or send to a spelling service. */
export function textInput(attributes = {}, tag = "input") {
  const untouched = { spellcheck: "false", autocomplete: "off", autocorrect: "off", autocapitalize: "off" };
  return h(tag, { dir: "auto", ...untouched, ...attributes });
}

/** Safari ends a composition before it reports the Enter that ended it, and then only the key code tells. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return hours ? `${hours}:${two(minutes)}:${two(whole % 60)}` : `${minutes}:${two(whole % 60)}`;
}

export function working(label, done) {
  return h(
    "div",
    { class: "working" },
    h("p", {}, label),
    h("progress", { max: 1, value: done || null, "aria-label": label }),
  );
}

export const problem = (...content) => h("div", { class: "problem" }, icon("warning"), h("div", {}, content));

export function openDialog(title, content, kind = "") {
  const close = iconButton("close", t("close"), () => dialog.close());
  const dialog = h(
    "dialog",
    { class: kind, "aria-label": title, onclose: () => dialog.remove() },
    h("header", {}, h("h2", {}, title), close),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A passing message, with a button if `action` is given as {label, run}. */
export function notify(message, action) {
  const notice = h("div", { class: "notice" }, h("span", {}, message));
  const onclick = () => (notice.remove(), action.run());
  if (action) notice.append(h("button", { type: "button", onclick }, action.label));
  fill(document.getElementById("notices"), notice);
  setTimeout(() => notice.remove(), NOTICE_SECONDS * 1000 * (action ? 2 : 1));
}

export function download(name, blob) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The address of a page: `#edit?name=story.wav&at=12.5`. */
export const address = (page, values) => `#${page}${values ? `?${new URLSearchParams(values)}` : ""}`;
