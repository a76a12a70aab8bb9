// Find and replace over a recording or the folder. The server finds; the changes are saved like any others.

import { explain, post } from "./api.js";
import { clock, field, fill, h, notify, openDialog, problem, textInput } from "./dom.js";
import { newId } from "./transcript.js";
import { t } from "./words.js";

const TYPING_MS = 200;
const MOST_SHOWN = 200;

export function findAndReplace(editor, selected) {
  const { transcript } = editor;
  const [find, replacement] = [textInput({ value: selected, autofocus: true }), textInput()];
  const [whole, exactCase, everywhere] = [true, false, false].map((checked) =>
    h("input", { type: "checkbox", checked }),
  );
  const preview = h("div", { class: "preview" });
  const count = h("span", { class: "hint", role: "status" });
  const submit = h("button", { class: "primary", disabled: true }, t("replaceChosen"));
  let [matches, asked, timer] = [[], 0, 0];

  async function search() {
    const turn = asked;
    try {
      await transcript.save();
      const options = {
        whole: whole.checked,
        exact_case: exactCase.checked,
        name: everywhere.checked ? null : transcript.name,
      };
      const answer = await post("matches", { find: find.value, replacement: replacement.value, ...options });
      if (turn !== asked) return;
      matches = answer.matches.map((match) => ({ ...match, chosen: true }));
      const more =
        matches.length > MOST_SHOWN && h("p", { class: "hint" }, t("moreMatches", { n: matches.length - MOST_SHOWN }));
      fill(
        preview,
        answer.unread.map((cause) => problem(explain(cause))),
        h("ul", {}, matches.slice(0, MOST_SHOWN).map(row)),
        more,
      );
      count.textContent = find.value ? t("matchCount", { n: matches.length }) : "";
      submit.disabled = !matches.length;
    } catch (error) {
      fill(preview, problem(error.message));
    }
  }

  /** Nothing can be replaced while the preview is of an earlier query. */
  function searchSoon() {
    [asked, submit.disabled] = [asked + 1, true];
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MS);
  }

  function row(match) {
    const { name, line, pieces } = match;
    const box = h("input", { type: "checkbox", checked: true, onchange: () => (match.chosen = box.checked) });
    const text = pieces.map((piece) =>
      typeof piece === "string" ? piece : [h("del", {}, piece[0]), piece[1] && h("ins", {}, piece[1])],
    );
    const place = h("span", { class: "hint" }, everywhere.checked && [h("bdi", {}, name), " "], clock(line.start));
    return h("li", {}, h("label", { class: "choice" }, box, place, h("span", { class: "written", dir: "auto" }, text)));
  }

  async function onsubmit(event) {
    event.preventDefault();
    dialog.close();
    const chosen = matches.filter((match) => match.chosen);
    const changes = chosen.map(({ name, line, pieces }) => {
      const text = pieces
        .map((piece) => (typeof piece === "string" ? piece : piece[1]))
        .join("")
        .replace(/ {2,}/g, " ")
        .trim();
      return {
        name,
        id: newId(),
        before: line,
        after: { ...line, text, state: line.state === "draft" || !text ? "edited" : line.state },
      };
    });
    const made = await apply(transcript, changes);
    const undo = () =>
      apply(
        transcript,
        made.map((change) => ({ ...change, id: newId(), before: change.after, after: change.before })),
      );
    notify(t("replaced", { n: made.length }), { label: t("undo"), run: undo });
  }

  const option = (box, label) => h("label", { class: "choice" }, box, t(label));
  const query = h(
    "div",
    { oninput: searchSoon },
    h("div", { class: "row" }, field(t("find"), find), field(t("replaceWith"), replacement)),
    h(
      "div",
      { class: "row" },
      option(whole, "wholeWords"),
      option(exactCase, "exactCase"),
      option(everywhere, "everywhere"),
    ),
  );
  const footer = h(
    "footer",
    {},
    count,
    h("span", { class: "spacer" }),
    h("span", { class: "hint" }, t("replaceHint")),
    submit,
  );
  const dialog = openDialog(t("findAndReplace"), h("form", { onsubmit }, query, preview, footer), "wide");
  if (selected) searchSoon();
}

const isAt = (line, other) => ["tier", "start", "end"].every((key) => line[key] === other[key]);

/** In the open recording as one step of undo, and in the others directly. Gives the changes that were made. */
async function apply(transcript, changes) {
  const made = [];
  for (const [name, own] of Map.groupBy(changes, (change) => change.name)) {
    if (name === transcript.name) {
      await transcript.refresh();
      const lineOf = ({ before }) =>
        transcript.lines.find((line) => isAt(line, before) && line.text.trim() === before.text.trim());
      const present = own.filter(lineOf);
      if (present.length)
        transcript.change(
          present.map((change) => [lineOf(change), { text: change.after.text, state: change.after.state }]),
        );
      made.push(...present);
    } else {
      const { saved } = await post("changes", { name, count: 1, changes: own });
      made.push(...own.filter(({ id }) => id in saved));
    }
  }
  return made;
}
