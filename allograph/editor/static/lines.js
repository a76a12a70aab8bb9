// The list of lines. The current one is a plain text box, so that input methods and right-to-left text are the
// browser's own. A copy of its text lies behind it, and carries the marks on doubtful and spoken words.

import { shortcut } from "./commands.js";
import { clock, fill, h, icon, textInput } from "./dom.js";
import { doubts, tokens } from "./text.js";
import { t } from "./words.js";

const SPEAKER_COLOURS = 6;
const [ROWS_AROUND, ROW_HEIGHT] = [32, 46];

export class LineList {
  /** The current line's text box. */
  box = null;
  #rows = new Map();
  #current = null;
  #inView = 0;
  #spoken = [];

  constructor(editor) {
    this.editor = editor;
    this.list = h("ol", { class: "lines", "aria-label": t("lines"), onclick: (event) => this.#click(event) });
    this.empty = h("p", { class: "empty" }, t("noLines", { key: shortcut("addLine") }));
    this.element = h("div", { class: "scroller", onscroll: () => this.#scrolled() }, this.empty, this.list);
  }

  /** Only the lines in view and around the current one have rows. Gaps of a guessed height stand for the others. */
  render() {
    const { lines, speakers } = this.editor.transcript;
    const line = this.editor.line;
    this.list.classList.toggle("with-speakers", speakers.length > 0);
    this.empty.hidden = lines.length > 0;
    const centres = [this.#inView, lines.indexOf(line)];
    const [items, rows] = [[], new Map()];
    lines.forEach((each, index) => {
      if (centres.some((centre) => Math.abs(index - centre) <= ROWS_AROUND)) {
        const row = Object.assign(this.#rows.get(each) ?? h("li"), { line: each, index, count: 1 });
        this.#update(row, speakers.indexOf(each.speaker) % SPEAKER_COLOURS, each === line);
        rows.set(each, row);
        items.push(row);
      } else if (items.length && !items.at(-1).line) items.at(-1).count++;
      else items.push(Object.assign(h("li", { class: "gap", "aria-hidden": "true" }), { index, count: 1 }));
    });
    this.#rows = rows;
    const dropped = new Set([...this.list.children].filter((item) => !rows.has(item.line)));
    let next = this.list.firstChild;
    for (const item of items) {
      if (!item.line) item.style.height = `${item.count * ROW_HEIGHT}px`;
      // A row that is in its place is not moved, since that would take the focus from it.
      while (dropped.has(next)) next = next.nextSibling;
      if (item === next) next = next.nextSibling;
      else this.list.insertBefore(item, next);
    }
    if (line !== this.#current) this.#open(line);
    if (this.box && this.box.value !== line.text && !line.composing) this.box.value = line.text;
    for (const item of dropped) item.remove();
  }

  #scrolled() {
    const middle = this.element.getBoundingClientRect().top + this.element.clientHeight / 2;
    const item = [...this.list.children].find((each) => each.getBoundingClientRect().bottom > middle);
    if (!item) return;
    const index = item.index + (item.line ? 0 : Math.floor((middle - item.getBoundingClientRect().top) / ROW_HEIGHT));
    if (Math.abs(index - this.#inView) < ROWS_AROUND / 4) return;
    this.#inView = index;
    this.render();
  }

  #update(row, colour, isCurrent) {
    const { line } = row;
    const shown = [
      line.text,
      line.state,
      line.speaker,
      line.guessed,
      line.start,
      line.words,
      line.held,
      colour,
      isCurrent,
    ];
    if (row.shown?.every((value, index) => value === shown[index])) return;
    if (!row.shown)
      fill(
        row,
        h("span", { class: "time" }),
        h("span"),
        h("div", { class: "text" }, h("p", { dir: "auto" })),
        h("span"),
      );
    row.shown = shown;
    const [time, speaker, text, state] = row.children;
    row.className = `line ${line.state}${isCurrent ? " current" : ""}${line.held ? " held" : ""}`;
    time.textContent = clock(line.start);
    speaker.className = `speaker colour-${colour}${line.guessed ? " guessed" : ""}`;
    speaker.title = line.guessed ? t("guessedSpeaker") : "";
    fill(speaker, line.speaker && h("bdi", {}, line.speaker));
    state.className = "state";
    state.title = t(line.state);
    fill(
      state,
      line.state !== "draft" && [
        icon(line.state === "checked" ? "check" : line.state),
        h("span", { class: "unseen" }, t(line.state)),
      ],
    );
    text.firstChild.ariaHidden = isCurrent;
    const marked = this.#marked(line, isCurrent ? tokens(line) : doubts(line), isCurrent);
    // The text box gives a last empty row its height, which a paragraph does only if something is in it.
    fill(text.firstChild, marked, isCurrent && "\u200b");
  }

  #marked(line, words, isCurrent) {
    let place = 0;
    if (isCurrent) this.#spoken = [];
    const parts = words.map((word) => {
      const gap = line.text.slice(place, word.from);
      const element = h(word.doubt ? "mark" : "span", {}, word.text);
      if (isCurrent) this.#spoken.push({ ...word, element });
      place = word.to;
      return [gap, element];
    });
    return [parts, line.text.slice(place)];
  }

  /** The new box takes the focus before the old one goes, which keeps a tablet's keyboard up. */
  #open(line) {
    const old = this.box;
    const hadFocus = old && [old, document.body].includes(document.activeElement);
    [this.#current, this.box] = [line, null];
    if (line) {
      const label = t("lineAt", { time: clock(line.start) });
      this.box = textInput(
        { rows: 1, "aria-label": label, placeholder: t("typeHere"), enterkeyhint: "next" },
        "textarea",
      );
      this.box.value = line.text;
      if (old?.value === line.text) this.box.setSelectionRange(old.selectionStart, old.selectionEnd);
      this.box.addEventListener("input", ({ target }) => this.editor.typed(line, target.value));
      this.box.addEventListener("compositionstart", () => (line.composing = true));
      for (const event of ["compositionend", "blur"]) this.box.addEventListener(event, () => (line.composing = false));
      this.#rows.get(line).querySelector(".text").append(this.box);
      if (hadFocus) this.box.focus({ preventScroll: true });
    }
    old?.remove();
  }

  focus(from, to = from) {
    this.box?.focus({ preventScroll: true });
    if (from !== undefined) this.box?.setSelectionRange(from, to);
  }

  scrollToCurrent() {
    this.#rows.get(this.#current)?.scrollIntoView({ block: "center" });
  }

  light(time) {
    for (const { element, start, end } of this.#spoken)
      element.classList.toggle("spoken", time !== null && start <= time && time < end);
  }

  #click(event) {
    const row = event.target.closest(".line");
    if (!row || event.target === this.box) return;
    const onText = event.target.closest(".text");
    this.editor.choose(row.line, {
      play: !event.target.closest(".speaker"),
      scroll: false,
      caret: onText ? placeAt(onText, event) : undefined,
    });
    if (event.target.closest(".speaker")) this.editor.run("speaker");
  }
}

/** The place in an element's text at which the pointer is. */
function placeAt(element, { clientX, clientY }) {
  const position = document.caretPositionFromPoint?.(clientX, clientY);
  if (!element.contains(position?.offsetNode ?? null)) return undefined;
  const range = new Range();
  range.setStart(element, 0);
  range.setEnd(position.offsetNode, position.offset);
  return range.toString().length;
}
