// The sound around the current line, drawn from the server's peaks, above a strip of the whole recording.

import { clock, h } from "./dom.js";
import { t } from "./words.js";

const PEAKS_A_SECOND = 100;
// The server's bytes are quarters of a decibel, with 255 at full scale.
const AMPLITUDES = Float32Array.from({ length: 256 }, (_, byte) => (byte ? 10 ** ((byte - 255) / 80) : 0));
const [RULER, CAPTIONS] = [18, 22];
const [USUAL_SECONDS, FEWEST_SECONDS, MOST_SECONDS] = [20, 2, 300];
const TICKS = [1, 2, 5, 10, 30, 60];
const [MOUSE_REACH, FINGER_REACH, LEAST_DRAG] = [6, 16, 4];
const COLOURS = [
  "ink",
  "faint",
  "rule",
  "accent",
  "accent-wash",
  "wave",
  "good",
  "good-wash",
  "doubt",
  "doubt-wash",
  "wash",
];

export class Waveform {
  /** A stretch that was dragged over, as {start, end}. */
  selection = null;
  #from = 0;
  #seconds = USUAL_SECONDS;
  #chosenSeconds = USUAL_SECONDS;
  #drag = null;
  #frame = 0;
  #width = 0;
  #stripIsStale = true;

  /** `editor` has the transcript, the current line and the player's time, and is told what the pointer did. */
  constructor(editor, peaks) {
    Object.assign(this, { editor, peaks });
    this.canvas = h("canvas", { class: "wave", role: "img", "aria-label": t("waveform") });
    this.strip = h("canvas", { class: "strip", role: "img", "aria-label": t("overview"), title: t("overview") });
    [this.playhead, this.window] = [h("div", { class: "playhead", hidden: true }), h("div", { class: "window" })];
    this.element = h("div", { class: "waveform" }, this.canvas, this.strip, this.playhead, this.window);
    // The cursor stays in the line's text while the pointer works here.
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
    this.canvas.addEventListener("pointerdown", (event) => this.#press(event));
    this.canvas.addEventListener("pointermove", (event) => this.#move(event));
    this.canvas.addEventListener("pointerup", () => this.#release());
    this.canvas.addEventListener("pointercancel", () => ((this.#drag = null), this.draw()));
    this.canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.strip.addEventListener("click", ({ offsetX }) =>
      editor.goTo((offsetX / this.strip.clientWidth) * this.#length),
    );
    new ResizeObserver(() => this.draw(true)).observe(this.element);
  }

  get #length() {
    return this.editor.transcript.seconds;
  }

  /** Bring a stretch into view with its neighbours, unless it is well in view already. */
  show({ start, end }) {
    const seconds = Math.min(Math.max(this.#chosenSeconds, (end - start) * 1.3), MOST_SECONDS, this.#length);
    const margin = seconds / 10;
    const inView = start >= this.#from + margin && end <= this.#from + seconds - margin;
    if (inView && seconds === this.#seconds) return this.draw();
    this.#seconds = seconds;
    this.#scrollTo(Math.min((start + end - seconds) / 2, start - margin));
  }

  zoom(factor, around = this.#from + this.#seconds / 2) {
    const seconds = Math.min(Math.max(this.#seconds * factor, FEWEST_SECONDS), MOST_SECONDS, this.#length);
    const from = around - ((around - this.#from) * seconds) / this.#seconds;
    this.#seconds = this.#chosenSeconds = seconds;
    this.#scrollTo(from);
  }

  /** Move the playhead, and keep it in view while it plays. */
  follow(time, isPlaying) {
    const inView = time !== null && time >= this.#from && time <= this.#from + this.#seconds;
    if (isPlaying && !inView) this.#scrollTo(time - this.#seconds / 10);
    this.playhead.hidden = !inView;
    if (inView) this.playhead.style.translate = `${this.#x(time)}px`;
  }

  /** The quietest moment near a time, where a cut does least harm. */
  quietestNear(time, reach) {
    const [first, last] = [time - reach, time + reach].map((edge) => Math.max(0, Math.round(edge * PEAKS_A_SECOND)));
    const loudness = (index) =>
      this.peaks.subarray(Math.max(0, index - 3), index + 4).reduce((sum, byte) => sum + byte, 0);
    let best = Math.round(time * PEAKS_A_SECOND);
    for (let index = first; index <= last; index++) if (loudness(index) < loudness(best)) best = index;
    return best / PEAKS_A_SECOND;
  }

  #scrollTo(from) {
    this.#from = Math.max(0, Math.min(from, this.#length - this.#seconds));
    this.draw();
  }

  #wheel(event) {
    event.preventDefault();
    if (event.ctrlKey) this.zoom(Math.exp(event.deltaY / 200), this.#timeAt(event));
    else this.#scrollTo(this.#from + ((event.deltaX + event.deltaY) * this.#seconds) / this.canvas.clientWidth);
  }

  #timeAt(event) {
    const share = (event.clientX - this.canvas.getBoundingClientRect().left) / this.canvas.clientWidth;
    return Math.max(0, Math.min(this.#length, Math.round((this.#from + share * this.#seconds) * 1000) / 1000));
  }

  #x(time) {
    return ((time - this.#from) / this.#seconds) * this.#width;
  }

  #edgeAt(event) {
    const line = this.editor.line;
    const reach = event.pointerType === "touch" ? FINGER_REACH : MOUSE_REACH;
    return (
      line && ["end", "start"].find((edge) => Math.abs(this.#x(line[edge]) - this.#x(this.#timeAt(event))) <= reach)
    );
  }

  #press(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    const time = this.#timeAt(event);
    this.#drag = { edge: this.#edgeAt(event), from: time, to: time, moved: false };
  }

  #move(event) {
    const drag = this.#drag;
    this.canvas.classList.toggle("on-edge", Boolean(drag ? drag.edge : this.#edgeAt(event)));
    if (!drag) return;
    drag.to = this.#timeAt(event);
    drag.moved ||= Math.abs(this.#x(drag.to) - this.#x(drag.from)) >= LEAST_DRAG;
    if (drag.moved && !drag.edge)
      this.selection = { start: Math.min(drag.from, drag.to), end: Math.max(drag.from, drag.to) };
    this.draw();
  }

  #release() {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag) return;
    if (!drag.moved) this.editor.playFrom(drag.from);
    else if (drag.edge) this.editor.moveEdge(drag.edge, drag.to);
    else this.editor.selected();
  }

  /** On the next frame. The strip has every line in it, so it is drawn only if asked for. */
  draw(withStrip = false) {
    this.#stripIsStale ||= withStrip;
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.colours ??= Object.fromEntries(COLOURS.map((name) => [name, this.#colour(name)]));
      this.#drawWave(getComputedStyle(this.element).fontFamily);
      if (this.#stripIsStale) this.#drawStrip();
      this.#stripIsStale = false;
      const share = (seconds) => `${(100 * seconds) / this.#length}%`;
      Object.assign(this.window.style, { left: share(this.#from), width: share(this.#seconds) });
      this.follow(this.editor.time, false);
    });
  }

  recolour() {
    this.colours = null;
    this.draw(true);
  }

  /** A colour is only resolved for light or dark once it is some element's colour. */
  #colour(name) {
    this.strip.style.color = `var(--${name})`;
    return getComputedStyle(this.strip).color;
  }

  #drawWave(font) {
    const { pen, width, height, box } = begin(this.canvas, this.colours);
    this.#width = width;
    const { transcript, line: current } = this.editor;
    const until = this.#from + this.#seconds;
    const span = (line) => {
      const { start, end } =
        line === current && this.#drag?.edge ? { ...line, [this.#drag.edge]: this.#drag.to } : line;
      return [this.#x(start), this.#x(end)];
    };
    const lines = transcript.lines.filter((line) => line !== current && line.start < until && line.end > this.#from);
    if (current) lines.push(current);
    pen.font = `12px ${font}`;
    for (const line of lines) {
      const [left, right] = span(line);
      const wash =
        line === current ? "accent-wash" : ({ checked: "good-wash", unsure: "doubt-wash" }[line.state] ?? "wash");
      box(wash, left + 0.5, RULER, right - left - 1, height - RULER);
      pen.fillStyle = this.colours[line === current ? "ink" : "faint"];
      const caption = Math.max(left, 0) + 6;
      pen.fillText(shortened(pen, line.text, right - caption - 6), caption, height - 7);
    }
    const [from, to] = current ? span(current) : [0, 0];
    const [middle, reach] = [(RULER + height - CAPTIONS) / 2, (height - RULER - CAPTIONS) / 2 - 3];
    const columns = this.#columns(width);
    const loudest = Math.max(0.005, ...columns);
    columns.forEach((amplitude, x) => {
      const half = Math.max(0.5, (amplitude / loudest) ** 0.75 * reach);
      box(x >= from && x < to ? "accent" : "wave", x, middle - half, 1, 2 * half);
    });
    for (const x of current ? [from, to] : []) {
      box("accent", x - 1, RULER, 2, height - RULER);
      box("accent", x - 3, RULER, 6, 14);
    }
    const tick = TICKS.find((step) => (step / this.#seconds) * width >= 70) ?? TICKS.at(-1);
    pen.font = `11px ${font}`;
    for (let mark = Math.ceil(this.#from / tick) * tick; mark < until; mark += tick) {
      box("rule", this.#x(mark), 4, 1, RULER - 4);
      pen.fillStyle = this.colours.faint;
      pen.fillText(clock(mark), this.#x(mark) + 4, 13);
    }
    if (this.selection) {
      const [left, right] = [this.#x(this.selection.start), this.#x(this.selection.end)];
      pen.globalAlpha = 0.3;
      box("doubt", left, 0, right - left, height);
    }
  }

  #columns(width) {
    const [first, step] = [this.#from * PEAKS_A_SECOND, (this.#seconds * PEAKS_A_SECOND) / width];
    return Array.from({ length: width }, (_, x) => {
      const from = Math.floor(first + x * step);
      return AMPLITUDES[
        Math.max(0, ...this.peaks.subarray(from, Math.max(from + 1, Math.floor(first + (x + 1) * step))))
      ];
    });
  }

  #drawStrip() {
    const { width, height, box } = begin(this.strip, this.colours);
    const x = (time) => (time / this.#length) * width;
    for (const line of this.editor.transcript.lines) {
      const colour = { checked: "good", unsure: "doubt" }[line.state] ?? "rule";
      box(colour, x(line.start), 5, Math.max(x(line.end - line.start), line.state === "draft" ? 0 : 1), height - 10);
    }
  }
}

/** Clear a canvas and fit it to the screen's pixels. */
function begin(canvas, colours) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const box = (colour, ...rectangle) => {
    pen.fillStyle = colours[colour];
    pen.fillRect(...rectangle);
  };
  return { pen, width, height, box };
}

function shortened(pen, text, room) {
  const needed = pen.measureText(text).width;
  if (needed <= room) return text;
  const fitting = Math.floor(([...text].length * (room - 14)) / needed);
  return fitting > 2 ? `${[...text].slice(0, fitting).join("").trimEnd()}…` : "";
}
