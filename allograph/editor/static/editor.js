// The page on which one recording is corrected: its layout, and what each command does.

import { get, post, request, url } from "./api.js";
import { commandOf, shortcut, showKeys } from "./commands.js";
import { address, clock, fill, h, icon, notify, problem, working } from "./dom.js";
import { chooseExport, conflictCard, tierQuestion } from "./files.js";
import { LineList } from "./lines.js";
import { Offers } from "./offers.js";
import { player } from "./player.js";
import { findAndReplace } from "./replace.js";
import { chooseSpeaker, labelSoon } from "./speakers.js";
import { bare, doubts, joined, letterEdge, timeAt, tokens } from "./text.js";
import { Transcript, overlap } from "./transcript.js";
import { Waveform } from "./waveform.js";
import { number, percent, t } from "./words.js";

const [NUDGE, SHORTEST, NEW_LINE, EDGE_HEARD] = [0.05, 0.1, 3, 0.8];
const REFRESH_MS = 1000;
/** These keys have their usual meaning outside the line's text. */
const ONLY_IN_TEXT = ["play", "replay", "accept", "notSure", "split", "takeWord"];
const milliseconds = (time) => Math.round(time * 1000) / 1000;

export async function editorPage(main, { name, at }, signal) {
  try {
    const transcript = await Transcript.open(
      name,
      (done) => fill(main, working(t("preparing", { name }), done)),
      signal,
    );
    const peaks = new Uint8Array(await (await request(url("peaks", { name }), { signal })).arrayBuffer());
    new Editor(main, transcript, peaks, signal).goTo(at === undefined ? null : Number(at), true);
  } catch (error) {
    if (signal.aborted) return;
    const cause = error.tiers
      ? tierQuestion(error.tiers, () => editorPage(main, { name, at }, signal))
      : problem(error.message);
    fill(main, h("div", { class: "page" }, h("h1", {}, h("bdi", {}, name)), cause));
  }
}

class Editor {
  line = null;
  #buttons = new Map();
  #playsOn = false;
  #shownConflicts = null;

  constructor(main, transcript, peaks, signal) {
    Object.assign(this, { transcript, signal, name: transcript.name });
    this.list = new LineList(this);
    this.waveform = new Waveform(this, peaks);
    this.offers = new Offers(this.list);
    fill(main, this.#layout());
    const on = (target, event, listener) => target.addEventListener(event, listener, { signal });
    on(transcript, "change", () => (this.#render(), this.waveform.draw(true)));
    on(transcript, "restored", () => notify(t("restored", { n: transcript.restored })));
    on(player, "time", () => this.#followSound());
    on(player, "state", () => this.#renderControls());
    on(document, "keydown", (event) => this.#key(event));
    on(document, "selectionchange", () => document.activeElement === this.list.box && this.offers.update());
    on(document, "theme", () => this.waveform.recolour());
    if (transcript.restored) transcript.dispatchEvent(new Event("restored"));
    get("vocabulary").then(
      (vocabulary) => this.offers.learn(vocabulary),
      () => {},
    );
    this.#keepFresh();
  }

  get time() {
    return player.stretch?.name === this.name ? player.time : null;
  }

  get #lines() {
    return this.transcript.lines;
  }

  #neighbour(step) {
    return this.#lines[this.#lines.indexOf(this.line) + step];
  }

  /** The line before or after on the same tier, which this one must not overlap. */
  #tierNeighbour(step) {
    const lines = this.#lines.filter((line) => line.tier === this.line.tier);
    return lines[lines.indexOf(this.line) + step];
  }

  #layout() {
    const button = (name, picture, kind = "quiet square") => {
      const label = kind.includes("square") ? null : h("span", {}, t(name));
      const attributes = {
        type: "button",
        class: kind,
        title: `${t(name)} (${shortcut(name)})`,
        "aria-label": t(name),
      };
      const key = kind.includes("keyed") && h("kbd", {}, shortcut(name));
      const element = h(
        "button",
        { ...attributes, onclick: () => this.run(name) },
        picture && icon(picture),
        label,
        key,
      );
      // The cursor, which says where to split, stays in the text.
      element.addEventListener("mousedown", (event) => event.preventDefault());
      this.#buttons.set(name, element);
      return element;
    };
    const group = (...children) => h("div", { class: "group" }, children);
    this.share = h("span", { class: "hint" });
    this.speed = h("output", { class: "speed", "aria-label": t("speed"), title: t("speed") });
    this.conflicts = h("div", { class: "conflicts" });
    this.selectionBar = h("div", { class: "selection", hidden: true }, button("searchSound", "search", "small"));
    return h(
      "div",
      { class: "editor" },
      h(
        "div",
        { class: "toolbar" },
        h("div", { class: "title" }, h("h1", {}, h("bdi", {}, this.name)), this.share),
        group(button("undo", "undo"), button("redo", "redo")),
        group(
          button("split", "split"),
          button("merge", "merge"),
          button("addLine", "plus"),
          button("deleteLine", "remove"),
        ),
        group(
          button("speaker", "speaker", "quiet"),
          button("replace", "replace", "quiet"),
          button("export", "export", "quiet"),
        ),
        button("keys", "keys", "quiet keyed"),
      ),
      h("div", { class: "sound" }, this.waveform.element, this.selectionBar),
      this.conflicts,
      this.list.element,
      this.offers.element,
      h(
        "div",
        { class: "toolbar transport" },
        group(button("play", "play", "keyed"), button("replay", "replay"), button("playOn", "playOn")),
        group(button("slower", "minus"), this.speed, button("faster", "plus")),
        group(button("zoomOut", "zoomOut"), button("zoomIn", "zoomIn")),
        h("span", { class: "spacer" }),
        button("nextDoubt", "doubt", "quiet keyed"),
        button("notSure", "unsure", "keyed"),
        button("accept", "check", "primary keyed"),
      ),
    );
  }

  #render() {
    if (this.line && !this.#lines.includes(this.line))
      this.line = this.#lineAt(this.line.start + 0.001, this.line.tier);
    this.line ??= this.#lines[0] ?? null;
    this.transcript.pin(this.line);
    this.list.render();
    this.waveform.draw();
    this.#renderControls();
    const seconds = (lines) => lines.reduce((sum, line) => sum + line.end - line.start, 0);
    const share = seconds(this.#lines.filter((line) => line.state === "checked")) / (seconds(this.#lines) || 1);
    this.share.textContent = `${clock(this.transcript.seconds)} · ${t("shareChecked", { share: percent(Math.floor(share * 100) / 100) })}`;
    const conflicts = JSON.stringify(this.transcript.conflicts);
    if (conflicts !== this.#shownConflicts)
      fill(
        this.conflicts,
        this.transcript.conflicts.map((each) => conflictCard(this, each)),
      );
    this.#shownConflicts = conflicts;
  }

  #renderControls() {
    this.#buttons.get("undo").disabled = !this.transcript.canUndo;
    this.#buttons.get("redo").disabled = !this.transcript.canRedo;
    // The button keeps its element, since a click is lost if what was pressed is replaced.
    this.#buttons
      .get("play")
      .querySelector("path")
      .setAttribute("d", icon(player.playing ? "pause" : "play").firstChild.getAttribute("d"));
    this.speed.value = `${number(player.speed)}×`;
    this.selectionBar.hidden = !this.waveform.selection;
  }

  #followSound() {
    const time = this.time;
    const reached =
      this.#playsOn && player.playing && this.#lines.findLast((line) => line.start <= time && time < line.end);
    if (reached && reached.start > this.line.start && !this.line.composing) this.#show(reached);
    this.list.light(time);
    this.waveform.follow(time, player.playing);
  }

  async #keepFresh() {
    while (!this.signal.aborted) {
      await new Promise((resume) => setTimeout(resume, REFRESH_MS));
      if (!this.signal.aborted && !document.hidden) await this.transcript.refresh().catch(() => {});
    }
  }

  #key(event) {
    const name = commandOf(event);
    const inText = event.target === this.list.box;
    if (!name || document.querySelector("dialog[open]") || (!inText && event.target.closest("input, select"))) return;
    if (!inText && ONLY_IN_TEXT.includes(name) && (name !== "accept" || event.target !== document.body)) return;
    if (inText && this.#movesCursor(name)) return;
    event.preventDefault();
    // A key that is held down must not approve lines that nobody heard.
    if (event.repeat && ["accept", "notSure", "deleteLine"].includes(name)) return;
    if (name === "accept" && !inText) this.list.focus();
    else this.run(name, event);
  }

  /** In a line of several rows, the arrows go through the rows first. */
  #movesCursor(name) {
    const { clientHeight, selectionStart, selectionEnd, value } = this.list.box;
    const wraps = clientHeight > 2 * parseFloat(getComputedStyle(this.list.box).lineHeight);
    return (
      wraps && ((name === "previousLine" && selectionStart > 0) || (name === "nextLine" && selectionEnd < value.length))
    );
  }

  run(name, event) {
    if (!this.line && !["addLine", "undo", "redo", "keys", "replace", "searchSound", "playOn", "play"].includes(name))
      return;
    this[name](event);
  }

  // Moving about

  #lineAt(time, tier) {
    const around = this.#lines.filter((line) => line.start <= time && time < line.end);
    return (
      around.find((line) => line.tier === tier) ??
      around[0] ??
      this.#lines.find((line) => line.start >= time) ??
      this.#lines.at(-1) ??
      null
    );
  }

  /** Open the line at a time, or else the first that is not checked. */
  goTo(time, isOpening = false) {
    const line =
      time === null ? (this.#lines.find(({ state }) => state !== "checked") ?? this.#lines[0]) : this.#lineAt(time);
    if (line) return this.choose(line, { play: !isOpening });
    this.#render();
    this.waveform.show({ start: time ?? 0, end: time ?? 0 });
  }

  choose(line, { play = false, scroll = true, caret = line.text.length, to = caret } = {}) {
    this.waveform.selection = null;
    if (play) this.#play(line);
    else if (line !== this.line) player.stop();
    this.#show(line, scroll);
    this.list.focus(caret, to);
    this.offers.update();
  }

  #show(line, scroll = true) {
    const isNew = line !== this.line;
    this.line = line;
    this.#render();
    if (scroll) this.list.scrollToCurrent();
    this.waveform.show(line);
    for (const { start, end } of [line, this.#neighbour(1) ?? line]) player.prepare({ name: this.name, start, end });
    if (!isNew) return;
    history.replaceState(null, "", address("edit", { name: this.name, at: line.start }));
    clearTimeout(this.placeTimer);
    this.placeTimer = setTimeout(() => post("place", { name: this.name, at: line.start }).catch(() => {}), 300);
  }

  #step(step) {
    if (this.#neighbour(step)) this.choose(this.#neighbour(step), { play: true });
  }

  previousLine() {
    this.#step(-1);
  }

  nextLine() {
    this.#step(1);
  }

  /** Select the next doubtful word, so that typing replaces it, or the next line that somebody was not sure of. */
  nextDoubt() {
    const here = this.#lines.indexOf(this.line);
    const { selectionStart, selectionEnd, value } = this.list.box;
    const passed = selectionStart === value.length ? 0 : selectionEnd;
    const inThisLine = doubts(this.line).find((word) => word.from >= passed);
    const others = [...this.#lines.slice(here + 1), ...this.#lines.slice(0, here + 1)];
    const line = inThisLine ? this.line : others.find((other) => other.state === "unsure" || doubts(other).length);
    if (!line) return notify(t("noDoubts"));
    const word = inThisLine ?? doubts(line)[0];
    this.choose(line, { play: true, caret: word?.from, to: word?.to });
  }

  leaveLine() {
    if (document.activeElement !== this.list.box) this.list.focus();
    else if (!this.waveform.selection) (this.conflicts.querySelector("button") ?? this.#buttons.get("keys")).focus();
    this.waveform.selection = null;
    this.#render();
  }

  // Listening

  #play({ start, end }, playsOn = false) {
    this.#playsOn = playsOn;
    player.play({ name: this.name, start, end });
  }

  play() {
    if (!player.toggle()) this.replay();
  }

  replay() {
    const stretch = this.waveform.selection ?? this.line;
    if (stretch) this.#play(stretch);
  }

  playOn() {
    this.#play({ start: this.time ?? this.line?.start ?? 0, end: this.transcript.seconds }, true);
  }

  /** After a click on the waveform. */
  playFrom(time) {
    const line = [this.line, ...this.#lines].find((each) => each && each.start <= time && time < each.end);
    if (line && line !== this.line) return this.choose(line, { play: true });
    this.waveform.selection = null;
    this.#play({
      start: time,
      end: line?.end ?? this.#lines.find(({ start }) => start > time)?.start ?? this.transcript.seconds,
    });
  }

  /** After a drag over the waveform. */
  selected() {
    this.replay();
    this.#renderControls();
  }

  slower() {
    player.changeSpeed(-1);
  }

  faster() {
    player.changeSpeed(1);
  }

  zoomIn() {
    this.waveform.zoom(1 / 1.5, (this.line.start + this.line.end) / 2);
  }

  zoomOut() {
    this.waveform.zoom(1.5, (this.line.start + this.line.end) / 2);
  }

  /** The query is what was dragged over, or else the selected words, or the word at the cursor, or the line. */
  searchSound() {
    const { selectionStart: from, selectionEnd: to } = this.list.box ?? {};
    const words = this.line
      ? tokens(this.line).filter((word) => word.start !== undefined && word.from <= to && from <= word.to)
      : [];
    const stretch =
      this.waveform.selection ?? (words.length ? { start: words[0].start, end: words.at(-1).end } : this.line);
    if (stretch)
      location.hash = address("search", {
        like: this.name,
        start: milliseconds(stretch.start),
        end: milliseconds(stretch.end),
      });
  }

  // Correcting

  /** Other words make a line the person's own. A capital or a full stop does not, and neither does it end a doubt. */
  typed(line, value) {
    const text = value.replace(/[\r\n\t\u2028\u2029]/g, " ").replace(/[\0-\x1f\ufffe\uffff]/g, "");
    if (["draft", "edited"].includes(line.state)) line.unchecked = line.text;
    const isCorrection = line.unchecked === undefined || bare(text) !== bare(line.unchecked);
    const state = line.state === "unsure" ? "unsure" : isCorrection ? "checked" : "edited";
    this.#playsOn = false;
    this.transcript.change([[line, { text, state: text.trim() ? state : "edited" }]], { typing: true });
    this.offers.update();
  }

  #judge(state) {
    const { line } = this;
    delete line.unchecked;
    if (line.state !== state && (line.text.trim() || state === "unsure")) {
      this.transcript.change([[line, { state }]]);
    }
    if (state === "checked") this.offers.learnLine(line.text);
    if (this.#neighbour(1)) this.nextLine();
    else notify(t("lastLine"));
  }

  accept() {
    this.#judge("checked");
  }

  notSure() {
    this.#judge("unsure");
  }

  takeWord() {
    this.offers.take();
  }

  letters() {
    this.offers.focus();
  }

  undo() {
    const line = this.transcript.undo();
    if (line) this.choose(line);
  }

  redo() {
    const line = this.transcript.redo();
    if (line) this.choose(line);
  }

  // Shaping lines

  /** At the cursor. The time is where the sound is paused, or else between the words, or else a quiet moment. */
  split() {
    const { line } = this;
    const place = letterEdge(line.text, this.list.box.selectionStart);
    const length = line.end - line.start;
    const share = line.text ? place / line.text.length : 0.5;
    const paused = !player.playing && this.time > line.start && this.time < line.end ? this.time : null;
    const guess = () => this.waveform.quietestNear(line.start + share * length, Math.min(0.5, length / 4));
    const time = milliseconds(paused ?? timeAt(line, place) ?? guess());
    const atAnEnd = line.text && (place === 0 || place === line.text.length);
    if ((atAnEnd && paused === null) || Math.min(time - line.start, line.end - time) < SHORTEST)
      return notify(t("cannotSplit"));
    const part = (text, start, end) => {
      const words = line.words.filter(([, from, to]) => start <= (from + to) / 2 && (from + to) / 2 < end);
      return { text, start, end, words, state: text ? line.state : "draft", gone: false };
    };
    const second = this.transcript.blank(line);
    this.transcript.change([
      [line, part(line.text.slice(0, place).trim(), line.start, time)],
      [second, part(line.text.slice(place).trim(), time, line.end)],
    ]);
    this.choose(second, { play: true, caret: 0 });
  }

  merge() {
    const [line, next] = [this.line, this.#tierNeighbour(1)];
    if (!next) return notify(t("nothingToMerge"));
    // An empty line that nobody has typed in may hold speech, so a checked line does not vouch for it.
    const state =
      line.state === next.state ? line.state : [line.state, next.state].includes("unsure") ? "unsure" : "edited";
    const merged = { text: joined(line.text, next.text), end: next.end, words: [...line.words, ...next.words], state };
    const caret = line.text.length;
    this.transcript.change([
      [line, merged],
      [next, { gone: true }],
    ]);
    this.choose(line, { caret });
  }

  /** A neighbour on the same tier gives way, but keeps some length. */
  moveEdge(edge, wanted) {
    const { line } = this;
    const [step, facing] = edge === "start" ? [-1, "end"] : [1, "start"];
    const neighbour = this.#tierNeighbour(step);
    const limit = neighbour ? neighbour[edge] - step * SHORTEST : edge === "start" ? 0 : this.transcript.seconds;
    const [low, high] = edge === "start" ? [limit, line.end - SHORTEST] : [line.start + SHORTEST, limit];
    const time = milliseconds(Math.min(Math.max(wanted, low), high));
    if (low > high || time === line[edge]) return this.waveform.draw();
    const edits = [[line, { [edge]: time }]];
    if (neighbour && overlap({ ...line, [edge]: time }, neighbour)) edits.push([neighbour, { [facing]: time }]);
    this.transcript.change(edits);
    const heard =
      edge === "start"
        ? { start: time, end: Math.min(line.end, time + EDGE_HEARD) }
        : { start: Math.max(line.start, time - EDGE_HEARD), end: time };
    this.#play(heard);
  }

  startEarlier() {
    this.moveEdge("start", this.line.start - NUDGE);
  }

  startLater() {
    this.moveEdge("start", this.line.start + NUDGE);
  }

  endEarlier() {
    this.moveEdge("end", this.line.end - NUDGE);
  }

  endLater() {
    this.moveEdge("end", this.line.end + NUDGE);
  }

  /** Over what was dragged over, or else in the gap after the current line. */
  addLine() {
    const { tier = null, speaker = null, guessed = false, end: after = 0 } = this.line ?? {};
    let { start, end } = this.waveform.selection ?? {
      start: after,
      end: Math.min(after + NEW_LINE, this.transcript.seconds),
    };
    for (const other of this.#lines.filter((line) => line.tier === tier)) {
      if (other.start <= start && start < other.end) start = other.end;
      else if (start < other.start && other.start < end) end = other.start;
    }
    if (end - start < SHORTEST) return notify(t("noRoom"));
    const line = this.transcript.blank({
      tier,
      speaker,
      guessed,
      start,
      end: milliseconds(end),
      text: "",
      state: "draft",
    });
    this.transcript.change([[line, { gone: false }]]);
    this.choose(line, { play: true });
  }

  deleteLine() {
    this.transcript.change([[this.line, { gone: true }]]);
    notify(t("lineDeleted"), { label: t("undo"), run: () => this.undo() });
    if (this.line) this.choose(this.line);
  }

  // Speakers, and the dialogs

  setSpeaker(speaker) {
    const { line } = this;
    if (this.#lines.some((other) => other !== line && other.speaker === speaker && overlap(other, line))) {
      return notify(t("speakerOverlaps", { name: speaker }));
    }
    this.transcript.change([[line, { speaker, guessed: false }]]);
    labelSoon(this);
  }

  nthSpeaker(event) {
    const speaker = this.transcript.speakers[Number(event.code.at(-1)) - 1];
    if (speaker) this.setSpeaker(speaker);
    else this.speaker();
  }

  speaker() {
    chooseSpeaker(this);
  }

  replace() {
    const { value = "", selectionStart, selectionEnd } = this.list.box ?? {};
    findAndReplace(this, value.slice(selectionStart, selectionEnd));
  }

  export() {
    chooseExport(this.transcript);
  }

  keys() {
    showKeys();
  }
}
