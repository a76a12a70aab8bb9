// Saying who speaks: naming a line's speaker, renaming one, and having the other lines labelled by voice.

import { explain, patiently, post } from "./api.js";
import { field, fill, h, icon, iconButton, isComposing, notify, openDialog, problem, textInput } from "./dom.js";
import { overlap } from "./transcript.js";
import { t } from "./words.js";

const FEWEST_LINES = 3;
const PAUSE_MS = 2500;
let timer = 0;

export function chooseSpeaker(editor) {
  const { transcript, line } = editor;
  const set = (speaker) => (dialog.close(), editor.setSpeaker(speaker));
  const known = (speaker, index) => {
    const attributes = {
      type: "button",
      class: "option",
      "aria-pressed": String(speaker === line.speaker),
      onclick: () => set(speaker),
    };
    const button = h("button", attributes, h("bdi", {}, speaker), index < 9 && h("kbd", {}, `Ctrl+${index + 1}`));
    return h(
      "div",
      { class: "row" },
      button,
      iconButton("edited", t("renameSpeaker", { name: speaker }), () => rename(speaker)),
    );
  };

  function rename(old) {
    const name = textInput({ value: old, required: true });
    const everywhere = h("input", { type: "checkbox" });
    const failure = h("div");
    const onsubmit = async (event) => {
      event.preventDefault();
      try {
        await transcript.save();
        const { unread } = await post("rename", {
          name: everywhere.checked ? null : transcript.name,
          old,
          new: name.value,
        });
        transcript.pin(null);
        await transcript.refresh();
        if (unread.length)
          return fill(
            failure,
            unread.map((cause) => problem(explain(cause))),
          );
        dialog.close();
        editor.list.focus();
      } catch (error) {
        fill(failure, problem(error.message));
      }
    };
    const row = h(
      "div",
      { class: "row" },
      field(t("renameSpeaker", { name: old }), name),
      h("button", { class: "primary" }, t("rename")),
    );
    fill(content, h("form", { onsubmit }, row, h("label", { class: "choice" }, everywhere, t("everywhere")), failure));
    name.select();
  }

  const name = textInput({ required: true, autofocus: true, pattern: ".*\\S.*" });
  name.addEventListener("keydown", (event) => {
    const speaker = event.ctrlKey && !isComposing(event) && transcript.speakers[Number(event.code.at(-1)) - 1];
    if (speaker) (event.preventDefault(), set(speaker));
  });
  const onsubmit = (event) => (event.preventDefault(), set(name.value.trim().normalize("NFC")));
  const labelNow = () => (dialog.close(), label(editor, true));
  const content = h(
    "div",
    { class: "stack" },
    h(
      "form",
      { class: "row", onsubmit },
      field(t("speakerName"), name),
      h("button", { class: "primary" }, t("setSpeaker")),
    ),
    transcript.speakers.length > 0 && h("div", { class: "options" }, transcript.speakers.map(known)),
    h("p", { class: "hint" }, t("labelHint", { n: FEWEST_LINES })),
    h(
      "button",
      { type: "button", disabled: !canLabel(transcript, 1), onclick: labelNow },
      icon("speaker"),
      t("labelRest"),
    ),
  );
  const dialog = openDialog(t("whoSpeaks"), content);
}

function canLabel({ lines }, fewestSpeakers) {
  const named = Map.groupBy(
    lines.filter((line) => line.speaker && !line.guessed),
    (line) => line.speaker,
  );
  const known = [...named.values()].filter((own) => own.length >= FEWEST_LINES);
  return known.length >= fewestSpeakers && lines.some(isOpen);
}

const isOpen = (line) => !line.speaker || line.guessed;

/** Once the person has stopped naming lines, and has named more than one speaker. */
export function labelSoon(editor) {
  clearTimeout(timer);
  timer = setTimeout(() => canLabel(editor.transcript, 2) && label(editor, false), PAUSE_MS);
}

async function label({ transcript, signal }, wasAsked) {
  await transcript.save();
  const place = ({ start, end, speaker }) => ({ start, end, speaker });
  const open = transcript.lines.filter(isOpen);
  const body = {
    name: transcript.name,
    named: transcript.lines.filter((line) => !isOpen(line)).map(place),
    open: open.map(place),
  };
  notify(t("labelling"));
  const { speakers } = await patiently("voices", body, () => {}, signal);
  const edits = new Map();
  const isTaken = (line, speaker) => {
    return transcript.lines.some(
      (other) => other !== line && overlap(other, line) && (edits.get(other) ?? other).speaker === speaker,
    );
  };
  // A line that the person has named meanwhile keeps that name.
  open.forEach((line, index) => {
    const speaker = speakers[index];
    const isCurrent = transcript.lines.includes(line) && isOpen(line);
    if (isCurrent && speaker !== line.speaker && !isTaken(line, speaker))
      edits.set(line, { speaker, guessed: speaker !== null });
  });
  if (edits.size) transcript.change([...edits]);
  if (edits.size || wasAsked) notify(t("labelled", { n: speakers.filter(Boolean).length, total: open.length }));
}
