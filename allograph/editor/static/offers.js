// Help with typing: words from the checked lines of the folder, and its letters that keyboards lack.

import { fill, h } from "./dom.js";
import { shortcut } from "./commands.js";
import { t } from "./words.js";

const [MOST_WORDS, FEWEST_LETTERS, MOST_LETTERS] = [4, 2, 40];
const WORD = /[\p{L}\p{M}\p{N}'’]+/gu;
const unaccented = (word) => word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

export class Offers {
  /** Each word as it is written, with its count and the form that typing is compared with. */
  #words = new Map();
  #letters = new Set();
  #offered = [];

  constructor(list) {
    this.list = list;
    this.wordBar = h("div", { class: "words", role: "group", "aria-label": t("offeredWords") });
    this.letterBar = h("div", { class: "letters", role: "group", "aria-label": t("letters") });
    this.element = h("div", { class: "offers" }, this.wordBar, this.letterBar);
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
    this.element.addEventListener("keydown", (event) => this.#key(event));
  }

  /** `words` maps each word to its count. */
  learn({ words, letters = [] }) {
    for (const [word, count] of Object.entries(words)) {
      this.#words.set(word, { word, key: unaccented(word), count: count + (this.#words.get(word)?.count ?? 0) });
    }
    this.#letters = new Set([...this.#letters, ...letters]);
    const button = (letter) => this.#button(/^\p{M}/u.test(letter) ? `◌${letter}` : letter, () => this.#insert(letter));
    fill(this.letterBar, [...this.#letters].slice(0, MOST_LETTERS).sort(new Intl.Collator().compare).map(button));
  }

  learnLine(text) {
    const words = Object.fromEntries((text.match(WORD) ?? []).map((word) => [word, 1]));
    this.learn({
      words,
      letters:
        text
          .normalize("NFC")
          .toLowerCase()
          .match(/(?![\0-\x7f])[\p{sc=Latin}\p{Lm}\p{sc=Inherited}]/gu) ?? [],
    });
  }

  /** Offer the words that start as the one before the cursor does, whatever their accents. */
  update() {
    const box = this.list.box;
    const atCursor = ({ 0: word, index }) => index + word.length === box.selectionStart;
    const typed = box && box.selectionStart === box.selectionEnd && [...box.value.matchAll(WORD)].find(atCursor);
    const key = typed ? unaccented(typed[0]) : "";
    const fitting =
      key.length < FEWEST_LETTERS ? [] : [...this.#words.values()].filter((entry) => entry.key.startsWith(key));
    const isCapital = typed && typed[0] !== typed[0].toLowerCase();
    const asTyped = ({ word }) => (isCapital ? word.replace(/^./u, (first) => first.toUpperCase()) : word);
    const words = new Set(
      fitting
        .sort((a, b) => b.count - a.count)
        .slice(0, 3 * MOST_WORDS)
        .map(asTyped),
    );
    this.#offered = [...words].filter((word) => word !== typed[0]).slice(0, MOST_WORDS);
    this.typed = typed;
    const buttons = this.#offered.map((word, index) => this.#button(word, () => this.take(index)));
    buttons[0]?.append(h("kbd", {}, shortcut("takeWord")));
    fill(this.wordBar, buttons);
  }

  take(index = 0) {
    if (!this.#offered[index]) return;
    const word = this.#offered[index];
    this.list.box.setSelectionRange(this.typed.index, this.typed.index + this.typed[0].length);
    this.#insert(word);
  }

  focus() {
    this.element.querySelector("button")?.focus();
  }

  #button(label, onclick) {
    return h("button", { type: "button", tabindex: -1, onclick }, h("bdi", {}, label));
  }

  #insert(text) {
    const box = this.list.box;
    if (!box) return;
    box.focus();
    box.setRangeText(text, box.selectionStart, box.selectionEnd, "end");
    box.dispatchEvent(new Event("input"));
  }

  #key(event) {
    const buttons = [...this.element.querySelectorAll("button")];
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) buttons.at((buttons.indexOf(event.target) + step) % buttons.length).focus();
    else if (event.key === "Escape") this.list.focus();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
