// A recording's lines in the page: changes, undo, and keeping them in step with the file.
//
// A line remembers the version in the file that it was changed from (`base`). The server compares that with the file
// as it is now, and keeps both texts as a conflict if somebody else has written there meanwhile.

import { post, patiently } from "./api.js";

const SAVE_DELAY_MS = 200;
const RETRY_MS = 1500;
const TYPING_RUN_MS = 1500;
const FIELDS = ["start", "end", "text", "state", "speaker", "guessed"];

const tab = crypto.randomUUID();
let made = 0;
export const newId = () => `${tab}/${made++}`;

/** What the server stores of a line, or null for one that is deleted. */
function record(line) {
  if (line.gone) return null;
  return { ...Object.fromEntries(["tier", ...FIELDS].map((name) => [name, line[name]])), text: line.text.trim() };
}

const same = (a, b) => (a && b ? FIELDS.every((name) => a[name] === b[name]) : !a && !b);
const place = (line) => `${line.start}/${line.end}/${line.tier}`;
export const overlap = (a, b) => a.start < b.end && b.start < a.end;

/** Every transcript with unsaved changes. It tells the page with a "change" event. */
export const saving = Object.assign(new EventTarget(), { folder: null, waiting: new Set() });

/** Send what a closed tab or a stopped server left unsaved. Sending a change twice does no harm. */
export async function saveLeftovers(onFailure) {
  for (const key of Object.keys(localStorage).filter((key) => key.startsWith(`unsaved ${saving.folder} `))) {
    const stored = localStorage.getItem(key);
    const request = JSON.parse(stored);
    const unsavedLines = request?.changes.flatMap(({ after }) => after ?? []);
    const sent =
      request &&
      (await post("changes", request).catch((error) => onFailure(error, { name: request.name, unsavedLines })));
    if (sent && localStorage.getItem(key) === stored) localStorage.removeItem(key);
  }
}

/** Events: "change" after any change to the lines, and "restored" when lines that ELAN had overwritten are put back. */
export class Transcript extends EventTarget {
  lines = [];
  conflicts = [];
  /** The line that has the cursor. No model's draft replaces it. */
  pinned = null;
  /** Why the last save failed, if it did. */
  failure = null;
  #touched = new Set();
  #speakers = [];
  #undone = [];
  #done = [];
  #key = `unsaved ${saving.folder} ${newId()}`;
  #queue = Promise.resolve();
  #timer = null;
  #count = 0;
  #behind = false;

  static async open(name, onProgress, signal) {
    const unsaved = [...saving.waiting].find((transcript) => transcript.name === name);
    if (unsaved) return unsaved;
    const transcript = Object.assign(new Transcript(), { name });
    transcript.#take(await patiently("open", { name }, onProgress, signal));
    return transcript;
  }

  /** In the order in which the page first saw them, so that each keeps their colour and key. */
  get speakers() {
    const present = new Set(this.lines.map((line) => line.speaker));
    this.#speakers = [...new Set([...this.#speakers, ...present])].filter((name) => name && present.has(name));
    return this.#speakers;
  }

  /** A line that `change` can add. */
  blank(like) {
    return { ...like, id: newId(), words: [], base: null, sent: null, gone: true, held: false };
  }

  /** Apply [line, fields] pairs as one step of undo. `gone` deletes or adds a line. Typing in one line runs together. */
  change(edits, { typing = false } = {}) {
    const step = edits.map(([line, fields]) => {
      const before = {
        ...Object.fromEntries(FIELDS.map((name) => [name, line[name]])),
        words: line.words,
        gone: line.gone,
      };
      return { line, before, after: { ...before, ...fields } };
    });
    const last = this.#done.at(-1);
    const runsOn = typing && Date.now() - last?.typed < TYPING_RUN_MS && last[0].line === step[0].line;
    if (runsOn) last[0].after = step[0].after;
    else this.#done.push(step);
    if (typing) this.#done.at(-1).typed = Date.now();
    this.#undone = [];
    this.#apply(step, "after");
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** Both give the line to show. */
  undo() {
    return this.#travel(this.#done, this.#undone, "before");
  }

  redo() {
    return this.#travel(this.#undone, this.#done, "after");
  }

  #travel(from, to, side) {
    const step = from.pop();
    if (!step) return null;
    delete step.typed;
    to.push(step);
    this.#apply(step, side);
    return step.find(({ line }) => !line.gone)?.line;
  }

  #apply(step, side) {
    for (const edit of step) this.#touched.add(Object.assign(edit.line, edit[side]));
    this.#arrange([...this.lines, ...step.map(({ line }) => line)]);
    this.#remember();
    this.#saveIn(SAVE_DELAY_MS);
  }

  #arrange(lines) {
    this.lines = [...new Set(lines)].filter((line) => !line.gone).sort((a, b) => a.start - b.start || a.end - b.end);
    this.dispatchEvent(new Event("change"));
  }

  get #unsaved() {
    return [...this.#touched].filter((line) => !same(record(line), line.sent));
  }

  /** The request that would save everything. `count` lets the server pass over one that a later one has overtaken. */
  #request() {
    const changes = this.#unsaved.map((line) => ({ id: line.id, before: line.base, after: record(line) }));
    return { name: this.name, count: ++this.#count, changes };
  }

  get unsavedLines() {
    return this.#unsaved.filter((line) => !line.gone);
  }

  /** Keep unsaved changes in the browser, where they outlive both the tab and the server. */
  #remember() {
    const request = this.#request();
    saving.waiting[request.changes.length ? "add" : "delete"](this);
    saving.dispatchEvent(new Event("change"));
    try {
      if (request.changes.length) localStorage.setItem(this.#key, JSON.stringify(request));
      else localStorage.removeItem(this.#key);
    } catch {
      // The browser's store is full. The changes still go to the server.
    }
  }

  #saveIn(delay) {
    this.#timer ??= setTimeout(() => ((this.#timer = null), this.save()), delay);
  }

  /** Saves and refreshes take turns, so that neither sees the other half done. */
  #inTurn(work) {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }

  save() {
    return this.#inTurn(async () => {
      const [lines, request] = [this.#unsaved, this.#request()];
      try {
        if (lines.length) this.#acknowledge(lines, request.changes, await post("changes", request));
        this.failure = null;
      } catch (error) {
        this.failure = error;
        this.#saveIn(RETRY_MS);
      }
      this.#remember();
    });
  }

  /** For a tab that is closing. The browser finishes this request after the page is gone. */
  saveNow() {
    post("changes", this.#request(), { keepalive: true }).catch(() => {});
  }

  #acknowledge(lines, changes, { saved, conflicts, previous, version }) {
    lines.forEach((line, index) => {
      line.sent = changes[index].after;
      line.held = !(line.id in saved);
      if (!line.held) line.base = saved[line.id];
      if (!line.held && line.base) line.tier = line.base.tier;
    });
    this.#touched = new Set(this.#unsaved);
    // A change may have been held as a conflict, or merged with somebody else's.
    if (previous === this.version && lines.every((line) => same(line.base, line.sent))) this.version = version;
    else this.#behind = true;
    this.conflicts = conflicts;
    this.dispatchEvent(new Event("change"));
  }

  /** Take in what ELAN, another tab or a round of learning has written. */
  refresh() {
    return this.#inTurn(async () => {
      const answer = await post("lines", { name: this.name, known: this.#behind ? null : this.version });
      if (answer.lines) this.#take(answer);
    });
  }

  pin(line) {
    if (line === this.pinned) return;
    this.#behind ||= Boolean(this.pinned?.outdated);
    this.pinned = line;
  }

  async resolve(conflict, keep) {
    await this.save();
    const replacing = [
      ...conflict.theirs.map((before) => ({ before, after: null })),
      ...conflict.mine.map((after) => ({ before: null, after })),
    ];
    const changes = keep === "mine" ? replacing.map((change) => ({ id: newId(), ...change })) : [];
    await post("changes", { name: this.name, count: 1, changes, settles: conflict.id });
    for (const line of this.lines) line.held = false;
    [this.#behind, this.pinned] = [true, null];
    await this.refresh();
  }

  #take({ lines, conflicts, version, restored, seconds = this.seconds }) {
    Object.assign(this, { conflicts, version, seconds });
    this.#behind = false;
    const kept = new Set(this.#unsaved);
    if (this.#outlasts(this.pinned, lines)) kept.add(Object.assign(this.pinned, { outdated: true }));
    const claimed = [...kept].flatMap((line) => line.base ?? []);
    const known = new Map(this.lines.filter((line) => line.base).map((line) => [place(line.base), line]));
    const taken = lines
      .filter((stored) => !claimed.some((base) => base.tier === stored.tier && overlap(base, stored)))
      .map((stored) => {
        const [line, base] = [known.get(place(stored)), record(stored)];
        known.delete(place(stored));
        // A line whose text somebody else changed starts afresh, so that no step of undo can write over it.
        const isKnown = line && !kept.has(line) && record(line).text === base.text;
        const own = isKnown ? line : { id: newId(), gone: false, text: stored.text };
        // The text stays as it is, with any space that was just typed at its end.
        return Object.assign(own, stored, { text: own.text, base, sent: base, held: false, outdated: false });
      });
    const present = new Set([...taken, ...kept]);
    const holds = (step) => step.every(({ line }) => line.gone || present.has(line));
    [this.#done, this.#undone] = [this.#done.filter(holds), this.#undone.filter(holds)];
    this.#arrange(present);
    this.restored = restored;
    if (restored) this.dispatchEvent(new Event("restored"));
  }

  /** Whether the line with the cursor stays as it is, though the file says otherwise. */
  #outlasts(line, stored) {
    if (!line?.base || line.gone) return false;
    const rivals = stored.filter((other) => other.tier === line.base.tier && overlap(other, line.base));
    if (line.held || line.composing) return true;
    const redrafted =
      rivals.length > 0 && rivals.every((other) => other.state === "draft" && !same(record(other), record(line)));
    return redrafted && line.state === "draft" && line.text !== "";
  }
}
