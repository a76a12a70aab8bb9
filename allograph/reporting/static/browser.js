// Sorts, filters, searches and plays the clips. Their text only ever reaches the page as text nodes.
"use strict";

const PAGE = 25;
const FILTERS = { split: "Split", speaker: "Speaker", lang: "Language", source: "Source" };

const byId = (id) => document.getElementById(id);
const clips = JSON.parse(byId("clip-data").textContent);
const collator = new Intl.Collator(undefined, { numeric: true });
const player = byId("player");
let playing = null;
let matches = [];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const folded = (text) => text.normalize("NFC").toLowerCase();
const number = (value) => (value === null ? "–" : value.toFixed(3));

function addFilter(key, label) {
  const values = [...new Set(clips.map((clip) => clip[key]))].sort(collator.compare);
  if (values.length < 2) return;
  const options = values.map((value) => element("option", { value }, value || "(unknown)"));
  const select = element("select", { id: `filter-${key}` }, element("option", {}, "all"), ...options);
  byId("controls").append(element("label", {}, label, select));
}

function passes(clip, key) {
  const select = byId(`filter-${key}`);
  return !select || select.selectedIndex === 0 || select.value === clip[key];
}

function comparison() {
  const [key, direction] = byId("sort").value.split(" ");
  const sign = direction === "down" ? -1 : 1;
  return (one, other) => {
    const [a, b] = [one[key], other[key]];
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
  };
}

function line(kind, stretches, lang) {
  const parts = stretches.map((text, place) => (place % 2 && text ? element("mark", {}, text) : text));
  const blank = stretches.join("") ? [] : [element("em", { lang: "en" }, "(blank)")];
  return element("p", { className: kind, dir: "auto", lang: lang.replace("_", "-") }, ...parts, ...blank);
}

function stop() {
  player.pause();
  if (playing) playing.textContent = "Play";
  playing = null;
}

function play(clip, button) {
  const again = playing === button;
  stop();
  if (again) return;
  playing = button;
  button.textContent = "Stop";
  player.src = `data:audio/mpeg;base64,${clip.audio}`;
  player.play().catch((error) => {
    if (error.name === "AbortError") return;
    if (playing === button) stop();
    Object.assign(button, { textContent: "No audio", disabled: true });
  });
}

function card(clip) {
  const playable = Boolean(clip.audio);
  const button = element("button", { type: "button", disabled: !playable }, playable ? "Play" : "No audio");
  button.onclick = () => play(clip, button);
  const facts = [`WER ${number(clip.wer)}`, `${clip.seconds.toFixed(1)} s`];
  if (clip.confidence !== null) facts.push(`confidence ${clip.confidence.toFixed(2)}`);
  if (clip.trained_on) facts.push("trained on");
  facts.push(clip.split, clip.speaker, byId("filter-lang") && clip.lang, byId("filter-source") && clip.source, clip.id);
  const about = facts.filter(Boolean).flatMap((fact) => [" · ", element("bdi", {}, fact)]);
  const caption = element("span", {}, element("strong", {}, `CER ${number(clip.cer)}`), ...about);
  const lang = clip.lang || byId("clips").dataset.lang;
  const lines = [line("reference", clip.reference, lang), line("hypothesis", clip.hypothesis, lang)];
  const made = element("article", { className: "clip" }, element("header", {}, caption, button), ...lines);
  made.dataset.id = clip.id;
  return made;
}

function showMore() {
  const list = byId("clips");
  const shown = list.childElementCount;
  list.append(...matches.slice(shown, shown + Math.max(PAGE, Math.min(shown, 500))).map(card));
  byId("count").textContent = `Showing ${list.childElementCount} of ${matches.length} matching clips.`;
  byId("more").hidden = list.childElementCount === matches.length;
}

function update() {
  const sought = folded(byId("search").value.trim());
  matches = clips.filter((clip) => clip.text.includes(sought) && Object.keys(FILTERS).every((key) => passes(clip, key)));
  matches.sort(comparison());
  stop();
  byId("clips").replaceChildren();
  showMore();
}

for (const clip of clips) {
  clip.text = folded([clip.reference.join(""), clip.hypothesis.join(""), clip.id, clip.speaker].join("\n"));
}
for (const [key, label] of Object.entries(FILTERS)) addFilter(key, label);
if (clips.every((clip) => clip.confidence === null)) byId("least-confident").remove();
player.onended = stop;
byId("more").onclick = showMore;
byId("controls").oninput = update;
// Leaving the search box also fires a change, which would replace the button that is being clicked.
byId("controls").onchange = (event) => event.target.tagName === "SELECT" && update();
update();
