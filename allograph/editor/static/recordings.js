// The first page: the folder's recordings, where to go on, and adding more.

import { explain, get, headers, post, refusal, url } from "./api.js";
import { address, clock, fill, h, icon, problem, working } from "./dom.js";
import { learning } from "./learn.js";
import { percent, t } from "./words.js";

const SUMMARIES_AT_ONCE = 10;

export async function recordingsPage(main, _, signal) {
  const [suggestions, list, uploads] = [
    h("div", { class: "cards" }),
    h("ul", { class: "recordings" }),
    h("div", { class: "uploads" }),
  ];
  const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: () => add([...chooser.files]) });
  const limit = h("span");
  const dropZone = h("div", { class: "drop" }, h("span", {}, t("dropHere")), limit);
  const addButton = h("button", { type: "button", onclick: () => chooser.click() }, icon("plus"), t("addRecordings"));
  let folder;

  async function load() {
    folder = await get("folder");
    chooser.accept = folder.suffixes.join(",");
    limit.textContent = t("uploadLimit", { gigabytes: folder.upload_limit / 1e9 });
    const rows = new Map(folder.recordings.map((name) => [name, h("li", {}, summary({ name }, folder))]));
    fill(list, [...rows.values()]);
    fill(suggestions, suggested(folder));
    for (let first = 0; first < rows.size && !signal.aborted; first += SUMMARIES_AT_ONCE) {
      const { summaries } = await post("summaries", {
        names: folder.recordings.slice(first, first + SUMMARIES_AT_ONCE),
      });
      for (const each of summaries) {
        const row = rows.get(each.name);
        const hadFocus = row.contains(document.activeElement);
        fill(row, summary(each, folder));
        if (hadFocus) row.firstChild.focus();
      }
    }
  }

  async function add(files) {
    for (const file of files) {
      const status = uploads.appendChild(h("div"));
      try {
        if (file.size > folder.upload_limit)
          throw new Error(t("tooLarge", { name: file.name, gigabytes: folder.upload_limit / 1e9 }));
        await upload(file, (done) => fill(status, working(t("adding", { name: file.name }), done)));
        status.remove();
      } catch (error) {
        fill(status, problem(error.message));
      }
    }
    chooser.value = "";
    await load();
  }

  addEventListener("dragover", () => dropZone.classList.add("over"), { signal });
  for (const name of ["dragleave", "drop"]) addEventListener(name, () => dropZone.classList.remove("over"), { signal });
  addEventListener("drop", (event) => add([...event.dataTransfer.files]), { signal });
  learning.addEventListener("ended", load, { signal });
  const heading = h("div", { class: "heading" }, h("h1", {}, t("recordings")), addButton, chooser);
  fill(main, h("div", { class: "page" }, heading, suggestions, uploads, list, dropZone));
  await load();
}

function suggested({ last, places, next, recordings }) {
  const card = (title, name, at, when) => {
    return h(
      "a",
      { class: "card", href: address("edit", { name, at }) },
      h("strong", {}, title),
      h("span", {}, h("bdi", {}, name), ` · ${when}`),
    );
  };
  return [
    recordings.includes(last) && card(t("goOn"), last, places[last], clock(places[last])),
    next.map(({ name, start, end }) => card(t("correctNext"), name, start, `${clock(start)}–${clock(end)}`)),
  ];
}

function summary({ name, seconds, checked, lines, conflicts, error }, { places }) {
  const share = percent(Math.floor(checked * 100) / 100);
  const progress = lines
    ? [h("progress", { max: 1, value: checked, "aria-hidden": "true" }), t("shareChecked", { share })]
    : lines === 0 && t("notStarted");
  return h(
    "a",
    { href: address("edit", Object.hasOwn(places, name) ? { name, at: places[name] } : { name }) },
    h(
      "span",
      { class: "name" },
      h("bdi", {}, name),
      conflicts > 0 && h("span", { class: "pill warning" }, t("conflictCount", { n: conflicts })),
    ),
    h("span", { class: "length" }, seconds > 0 && clock(seconds)),
    h("span", { class: "share" }, !error && progress),
    error && problem(explain(error)),
  );
}

/** `fetch` cannot report an upload's progress. */
function upload(file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open("PUT", url("upload", { name: file.name }));
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = () => (request.status === 200 ? resolve() : reject(refusal(request.response ?? {})));
    request.onerror = () => reject(new Error(t("uploadFailed", { name: file.name })));
    request.send(file);
  });
}
