// Plays stretches of a recording. Each is a small file of its own, so it starts at once and ends to the sample.

import { request, url } from "./api.js";

const SPEEDS = [0.5, 0.6, 0.7, 0.85, 1, 1.25, 1.5, 2];
const LONGEST_SECONDS = 60;
const KEPT = 8;

/** Events: "time" for each frame while it plays, and "state" when it starts, stops or changes speed. */
class Player extends EventTarget {
  audio = new Audio();
  speed = Number(localStorage.getItem("speed")) || 1;
  /** What is playing or paused, as {name, start, end}. */
  stretch = null;
  #from = 0;
  #sounds = new Map();
  #frame = 0;

  constructor() {
    super();
    Object.assign(this.audio, { preservesPitch: true, id: "player" });
    document.body.append(this.audio);
    for (const event of ["playing", "pause"]) this.audio.addEventListener(event, () => this.#report());
    this.audio.addEventListener("ended", () => {
      const next = this.#from + LONGEST_SECONDS;
      if (next < this.stretch?.end) this.#start(this.stretch, next);
      else this.stop();
    });
  }

  get playing() {
    return this.stretch !== null && !this.audio.paused;
  }

  /** In seconds of the recording, or null. */
  get time() {
    return this.stretch && this.#from + this.audio.currentTime;
  }

  /** Fetch ahead what is likely to be played next. */
  prepare({ name, start, end }) {
    this.#sound(name, start, end).catch(() => {});
  }

  play({ name, start, end }) {
    this.stop();
    this.stretch = { name, start, end };
    return this.#start(this.stretch, start);
  }

  /** Pause or go on, if a stretch is under way. Tells whether one was. */
  toggle() {
    if (this.playing) this.audio.pause();
    else if (this.stretch) this.#resume();
    return this.stretch !== null;
  }

  stop() {
    this.stretch = null;
    this.audio.pause();
    this.audio.currentTime = 0;
    this.#report();
  }

  changeSpeed(step) {
    this.speed = SPEEDS[SPEEDS.indexOf(this.speed) + step] ?? this.speed;
    localStorage.setItem("speed", this.speed);
    this.audio.playbackRate = this.speed;
    this.#report();
  }

  async #start(stretch, from) {
    const sound = await this.#sound(stretch.name, from, stretch.end);
    if (this.stretch !== stretch) return;
    this.#from = from;
    URL.revokeObjectURL(this.audio.src);
    this.audio.src = URL.createObjectURL(sound);
    this.audio.playbackRate = this.speed;
    if (from + LONGEST_SECONDS < stretch.end) this.prepare({ ...stretch, start: from + LONGEST_SECONDS });
    await this.#resume();
  }

  /** Starting something else aborts a start, and a browser may refuse to play before the first key. Neither is a fault. */
  #resume() {
    return this.audio.play().catch((error) => {
      if (!["AbortError", "NotAllowedError"].includes(error.name)) throw error;
    });
  }

  #sound(name, start, end) {
    const address = url("sound", { name, start, end: Math.min(end, start + LONGEST_SECONDS) });
    if (!this.#sounds.has(address)) {
      const sound = request(address).then((response) => response.blob());
      sound.catch(() => this.#sounds.delete(address));
      this.#sounds.set(address, sound);
      if (this.#sounds.size > KEPT) this.#sounds.delete(this.#sounds.keys().next().value);
    }
    return this.#sounds.get(address);
  }

  #report() {
    this.dispatchEvent(new Event("state"));
    const tick = () => {
      this.dispatchEvent(new Event("time"));
      if (this.playing) this.#frame = requestAnimationFrame(tick);
    };
    cancelAnimationFrame(this.#frame);
    tick();
  }
}

export const player = new Player();
