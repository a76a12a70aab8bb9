// Where the page meets the files: conflicts with another program's text, the choice of tiers, and exports.

import { post, request, url } from "./api.js";
import { clock, download, h, icon, openDialog, problem } from "./dom.js";
import { t } from "./words.js";

const FORMATS = ["srt", "vtt", "TextGrid", "txt"];

export function conflictCard(editor, conflict) {
  const settle = async (keep) => {
    await editor.transcript.resolve(conflict, keep);
    editor.goTo(conflict.start, true);
  };
  const text = (line) => h("p", { dir: "auto" }, line.text || t("emptyLine"));
  const side = (keep, title) => {
    const button = h("button", { type: "button", class: "small", onclick: () => settle(keep) }, t("keepThis"));
    const isPossible = keep === "theirs" || !conflict.cause;
    const texts = conflict[keep].length ? conflict[keep].map(text) : h("p", { class: "hint" }, t("deletedLine"));
    return h(
      "div",
      { class: `side ${keep}`, role: "group", "aria-label": title },
      h("div", {}, h("h3", {}, title), texts),
      isPossible && button,
    );
  };
  const time = clock(conflict.start);
  const heading = h(
    "h2",
    {},
    icon("warning"),
    conflict.cause ? t("refusedAt", { time, cause: conflict.cause }) : t("conflictAt", { time }),
  );
  return h("section", { class: "conflict" }, heading, side("mine", t("typedHere")), side("theirs", t("inTheFile")));
}

/** Ask which tiers hold the transcript. `choices` are {name, example}. */
export function tierQuestion(choices, onAnswer) {
  const boxes = choices.map(({ name }) => h("input", { type: "checkbox", value: name }));
  const choice = ({ name, example }, index) => {
    return h("label", { class: "choice" }, boxes[index], h("bdi", {}, name), h("bdi", { class: "hint" }, example));
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    const tiers = boxes.filter((box) => box.checked).map((box) => box.value);
    if (!tiers.length) return boxes[0].focus();
    await post("tiers", { tiers });
    onAnswer();
  };
  const question = h(
    "fieldset",
    {},
    h("legend", {}, t("whichTiers")),
    h("p", { class: "hint" }, t("whichTiersHint")),
    choices.map(choice),
  );
  return h("form", { class: "panel", onsubmit }, question, h("button", { class: "primary" }, t("useTiers")));
}

export function chooseExport(transcript) {
  const save = async (format) => {
    await transcript.save();
    if (transcript.failure) throw transcript.failure;
    const response = await request(url("export", { name: transcript.name, format }));
    download(
      `${transcript.name
        .split("/")
        .at(-1)
        .replace(/\.[^.]*$/, "")}.${format}`,
      await response.blob(),
    );
    dialog.close();
  };
  const choice = (format) => {
    const onclick = () => save(format).catch((error) => dialog.append(problem(error.message)));
    return h(
      "button",
      { type: "button", class: "option", autofocus: format === FORMATS[0], onclick },
      t(`format ${format}`),
      h("span", { class: "hint" }, `.${format}`),
    );
  };
  const dialog = openDialog(t("export"), [
    h("div", { class: "options" }, FORMATS.map(choice)),
    h("p", { class: "hint" }, t("exportHint")),
  ]);
}
