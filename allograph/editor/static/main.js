// The frame around every page: navigation, the state of saving and of learning, and the choice of language and colours.

import { get, headers } from "./api.js";
import { address, clock, download, fill, h, icon, iconButton, notify, problem } from "./dom.js";
import { editorPage } from "./editor.js";
import { learning, learnPage } from "./learn.js";
import { player } from "./player.js";
import { recordingsPage } from "./recordings.js";
import { searchPage } from "./search.js";
import { saveLeftovers, saving } from "./transcript.js";
import { language, languages, t } from "./words.js";

const PAGES = { recordings: recordingsPage, search: searchPage, learn: learnPage, edit: editorPage };
const main = document.querySelector("main");
const saveState = h("span", { id: "save-state" });
const learnState = h("span", { class: "pill", hidden: true });
const links = ["recordings", "search", "learn"].map((page) =>
  h("a", { href: address(page) }, t(page), page === "learn" && learnState),
);
let leaving = new AbortController();

async function showPage() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  player.stop();
  document.querySelector("dialog")?.close();
  const [wanted, query] = location.hash.slice(1).split("?");
  const page = Object.hasOwn(PAGES, wanted) ? wanted : "recordings";
  const values = Object.fromEntries(new URLSearchParams(query));
  for (const link of links) link.ariaCurrent = link.hash === address(page) ? "page" : null;
  document.title = `${page === "edit" ? values.name : t(page)} · allograph`;
  // Each page has an element of its own, so that a late answer for the last page lands nowhere.
  const place = h("div", { class: "place" });
  fill(main, place);
  try {
    await PAGES[page](place, values, signal);
  } catch (error) {
    fill(place, h("div", { class: "page" }, problem(error.message)));
  }
}

function showSaving() {
  const failure = [...saving.waiting].find((transcript) => transcript.failure)?.failure;
  const state = failure ? "notSaved" : saving.waiting.size ? "saving" : "saved";
  if (saveState.className === state) return;
  saveState.className = state;
  fill(saveState, icon(failure ? "warning" : state === "saved" ? "check" : "edited"), t(state));
  const rescue = h(
    "button",
    { type: "button", class: "small", onclick: () => downloadUnsaved([...saving.waiting]) },
    t("downloadUnsaved"),
  );
  fill(
    document.getElementById("trouble"),
    failure && problem(h("span", {}, `${failure.message} ${t("keptInBrowser")}`), rescue),
  );
}

function downloadUnsaved(transcripts) {
  const rows = transcripts.flatMap(({ name, unsavedLines }) =>
    unsavedLines.map((line) => `${name}\t${clock(line.start)}\t${line.text}\n`),
  );
  download("unsaved.txt", new Blob(rows, { type: "text/plain" }));
}

function showLearning() {
  learnState.hidden = !learning.running;
  learnState.textContent = learning.running ? learning.step : "";
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
  document.dispatchEvent(new Event("theme"));
}

function showFrame(folderName) {
  const option = ([code, name]) => h("option", { value: code, lang: code, selected: code === language }, name);
  const onchange = ({ target }) => (localStorage.setItem("language", target.value), location.reload());
  fill(
    document.getElementById("top"),
    h(
      "a",
      { class: "brand", href: address("recordings") },
      h("img", { src: "/static/icon.svg", alt: "allograph" }),
      h("bdi", {}, folderName),
    ),
    h("nav", {}, links),
    h("span", { class: "spacer" }),
    saveState,
    h("select", { "aria-label": t("pageLanguage"), onchange }, Object.entries(languages).map(option)),
    iconButton("theme", t("theme"), switchTheme),
  );
}

if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
// The cookie stands in for the secret from here on, so it need not stay in the address bar or the history.
history.replaceState(null, "", `/${location.hash}`);
addEventListener("unhandledrejection", ({ reason }) => reason.name !== "AbortError" && notify(reason.message));
addEventListener("hashchange", showPage);
addEventListener("pagehide", () => saving.waiting.forEach((transcript) => transcript.saveNow()));
addEventListener("beforeunload", (event) => saveState.className === "notSaved" && event.preventDefault());
// A file that is dropped where nothing takes it would otherwise replace the page.
for (const name of ["dragover", "drop"])
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => document.dispatchEvent(new Event("theme")));
saving.addEventListener("change", showSaving);
learning.addEventListener("change", showLearning);

const folder = await get("folder");
saving.folder = headers["X-Folder"] = folder.id;
showFrame(folder.name);
showSaving();
await saveLeftovers((error, leftover) => {
  notify(`${error.message} ${t("keptInBrowser")}`, {
    label: t("downloadUnsaved"),
    run: () => downloadUnsaved([leftover]),
  });
});
showPage();
learning.watch();
