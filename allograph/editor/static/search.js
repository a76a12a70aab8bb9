// Search the sound of the whole folder, for typed words or for a spoken example.

import { explain, patiently } from "./api.js";
import { address, clock, fill, h, icon, iconButton, isComposing, problem, textInput, working } from "./dom.js";
import { player } from "./player.js";
import { percent, t } from "./words.js";

const AROUND_SECONDS = 0.4;

export async function searchPage(main, { words, like, start, end }, signal) {
  const box = textInput({
    type: "search",
    value: words,
    required: true,
    "aria-label": t("searchWords"),
    placeholder: t("searchWords"),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    if (box.value.trim() === words) searchPage(main, { words }, signal);
    else location.hash = address("search", { words: box.value.trim() });
  };
  const form = h(
    "form",
    { class: "row", role: "search", onsubmit },
    box,
    h("button", { class: "primary" }, icon("search"), t("search")),
  );
  const example = like && { name: like, start: Number(start), end: Number(end) };
  const results = h("div", { class: "stack" }, h("p", { class: "hint" }, t("searchHint")));
  fill(main, h("div", { class: "page" }, h("h1", {}, t("search")), form, example && exampleRow(example), results));
  box.focus();
  if (!words && !example) return;
  try {
    fill(results, working(t("searching")));
    const onProgress = (done) => done && fill(results, working(t("indexing"), done));
    const { hits, unread } = await patiently("search", example ? { like: example } : { words }, onProgress, signal);
    const list = h(
      "ol",
      { class: "hits", onkeydown: moveAmongHits },
      hits.map((hit) => hitRow(hit, words)),
    );
    const summary = h(
      "p",
      { class: "hint", role: "status" },
      hits.length ? t("hitKeys", { n: hits.length }) : t("noHits"),
    );
    fill(
      results,
      summary,
      list,
      unread.map((cause) => problem(explain(cause))),
    );
    if (document.activeElement === box && box.value === (words ?? "")) list.querySelector("a")?.focus();
  } catch (error) {
    fill(results, problem(error.message));
  }
}

function exampleRow(example) {
  const place = [h("bdi", {}, example.name), ` · ${clock(example.start)}`];
  return h(
    "p",
    { class: "row example" },
    iconButton("play", t("playExample"), () => player.play(example)),
    h("span", {}, t("soundsLike"), " ", place),
  );
}

/** The context, with the words marked where it spells them as they were typed. */
function marked(context, words) {
  const at = words ? context.toLowerCase().indexOf(words.toLowerCase()) : -1;
  return at < 0
    ? context || "…"
    : [context.slice(0, at), h("mark", {}, context.slice(at, at + words.length)), context.slice(at + words.length)];
}

function hitRow({ path: name, start, end, score, context }, words) {
  const play = () => player.play({ name, start: Math.max(0, start - AROUND_SECONDS), end: end + AROUND_SECONDS });
  const button = Object.assign(iconButton("play", t("play"), play), { tabIndex: -1 });
  const link = h(
    "a",
    { href: address("edit", { name, at: (start + end) / 2 }) },
    h("span", { class: "written", dir: "auto" }, marked(context, words)),
    h("span", { class: "hint" }, h("bdi", {}, name), ` · ${clock(start)}`),
    h(
      "span",
      { class: "share", title: t("hitScore") },
      h("progress", { max: 1, value: score, "aria-label": t("hitScore") }),
      percent(score),
    ),
  );
  return h("li", {}, button, link);
}

/** The arrows play the next hit, Space plays this one, and Enter follows its link. */
function moveAmongHits(event) {
  const row = event.target.closest("li");
  const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling, " ": row }[event.key];
  if (!next || isComposing(event)) return;
  event.preventDefault();
  next.querySelector("a").focus();
  next.querySelector("button").click();
}
