// Learning from the corrections: the button, the progress of a round, and the chart of all rounds.

import { get, post } from "./api.js";
import { address, field, fill, h, notify, problem, svg, textInput } from "./dom.js";
import { tierQuestion } from "./files.js";
import { saving } from "./transcript.js";
import { language, number, percent, t } from "./words.js";

const [BUSY_MS, IDLE_MS] = [700, 4000];
const STEPS = { Reading: "reading", Learning: "learning", Scoring: "scoring", Drafting: "drafting" };

/** The server's account of learning. Events: "change", and "ended" when a round has. */
class Learning extends EventTarget {
  running = null;
  #timer = 0;

  async watch() {
    const state = await get("learning").catch(() => null);
    const hasEnded = state && this.running && !state.running;
    if (state && JSON.stringify(state) !== this.shown) {
      Object.assign(this, state, { shown: JSON.stringify(state) });
      this.dispatchEvent(new Event("change"));
    }
    if (hasEnded) this.#announce();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.watch(), this.running ? BUSY_MS : IDLE_MS);
  }

  get step() {
    const { cancelling, step } = this.running;
    return t(cancelling ? "cancelling" : (STEPS[step] ?? "starting"));
  }

  #announce() {
    this.dispatchEvent(new Event("ended"));
    if (location.hash === address("learn") || this.outcome.cancelled) return;
    notify(t(this.outcome.error ? "learningFailed" : "learningEnded"), {
      label: t("see"),
      run: () => (location.hash = address("learn")),
    });
  }
}

export const learning = new Learning();

export async function learnPage(main, _, signal) {
  await learning.watch();
  const [control, outcome, history] = [
    h("div", { class: "panel", tabindex: -1 }),
    h("div"),
    h("section", { class: "stack" }),
  ];
  const lang = textInput({
    required: true,
    size: 10,
    pattern: "[A-Za-z]{2,3}([\\-_][A-Za-z0-9]+)*",
    "aria-describedby": "language-hint",
  });
  const langName = h("output", { class: "hint" });
  lang.addEventListener("input", () => (langName.value = languageName(lang.value)));

  async function start(event) {
    event?.preventDefault();
    await Promise.all([...saving.waiting].map((transcript) => transcript.save()));
    try {
      await post("learn", { lang: lang.value });
      await learning.watch();
    } catch (error) {
      fill(outcome, error.tiers ? tierQuestion(error.tiers, start) : problem(error.message));
    }
  }

  const bar = h("progress", { max: 1, "aria-label": t("learning") });
  const [step, left] = [h("p", { role: "status" }), h("span", { class: "hint" })];
  const cancel = h(
    "button",
    { type: "button", onclick: () => post("cancel").then(() => learning.watch()) },
    t("cancel"),
  );
  const underWay = h(
    "div",
    { class: "stack" },
    h("div", { class: "heading" }, step, left),
    bar,
    h("div", { class: "heading" }, h("span", { class: "hint" }, t("goOnEditing")), cancel),
  );
  const button = h("button", { class: "primary large" }, t("learnNow"));
  const question = h(
    "div",
    { class: "stack" },
    h("div", { class: "row" }, field(t("whichLanguage"), lang), langName),
    h("p", { class: "hint", id: "language-hint" }, t("languageHint")),
  );
  const idle = h(
    "form",
    { class: "stack", onsubmit: start },
    h("p", {}, t("learnHint")),
    question,
    h("div", {}, button),
  );

  function render() {
    const { running, rounds } = learning;
    // Until a round has ended well, a mistyped language can be put right.
    if (rounds.length) question.remove();
    lang.value ||= learning.lang ?? "";
    langName.value = languageName(lang.value);
    const wanted = running ? underWay : idle;
    const hadFocus = control.contains(document.activeElement);
    if (control.firstChild !== wanted) fill(control, wanted);
    // Not on the other button, where a second Enter would undo the first.
    if (hadFocus && !control.contains(document.activeElement)) control.focus();
    if (running) {
      step.textContent = learning.step;
      left.textContent =
        running.seconds_left === null
          ? ""
          : t("minutesLeft", { n: Math.max(1, Math.round(running.seconds_left / 60)) });
      if (running.done) bar.value = running.done;
      else bar.removeAttribute("value");
    }
    fill(outcome, !running && learning.outcome && outcomeOf(learning.outcome));
    const scored = rounds.filter((round) => round.wer !== null);
    fill(
      history,
      h("h2", {}, t("chartTitle")),
      scored.length
        ? [chart(scored), h("p", { class: "hint" }, t("chartHint"))]
        : h("p", { class: "hint" }, t("noChart")),
    );
  }

  learning.addEventListener("change", render, { signal });
  fill(main, h("div", { class: "page" }, h("h1", {}, t("learn")), control, outcome, history));
  render();
}

function languageName(code) {
  try {
    return new Intl.DisplayNames([language], { type: "language", fallback: "none" }).of(code) ?? "";
  } catch {
    return "";
  }
}

function outcomeOf({
  cancelled,
  error,
  trained_clips: learnt,
  replaced,
  added,
  redrafted,
  kept,
  summary,
  warnings,
  failed,
}) {
  if (cancelled) return h("p", { class: "outcome" }, t("cancelled"));
  if (error) return problem(h("strong", {}, t("learningFailed")), h("p", { class: "log" }, error));
  const details = h(
    "details",
    {},
    h("summary", {}, t("details")),
    h("p", { class: "log", lang: "en" }, [...summary, ...warnings].join("\n")),
  );
  const sentences = [
    learnt ? t("learnt", { n: learnt }) : t("nothingNew"),
    learnt > 0 && !replaced && t("notBetter"),
    t("redrafted", { n: added + redrafted }),
    t("keptLines", { n: kept }),
  ];
  const account = h("div", { class: "outcome" }, h("p", {}, sentences.filter(Boolean).join(" ")), details);
  return h(
    "div",
    { class: "stack" },
    account,
    Object.values(failed).map((cause) => problem(cause)),
  );
}

/** Words wrong against minutes corrected. Both axes start at zero. */
function chart(rounds) {
  const [width, height, left, right, top, bottom] = [760, 250, 52, 24, 22, 46];
  const [across, up] = [
    ticks(Math.max(1, ...rounds.map((round) => round.minutes))),
    ticks(Math.max(0.1, ...rounds.map((round) => round.wer))),
  ];
  const x = (minutes) => left + (minutes / across.at(-1)) * (width - left - right);
  const y = (share) => height - bottom - (share / up.at(-1)) * (height - top - bottom);
  const describe = ({ minutes, wer }) =>
    t("chartPoint", { share: percent(wer), minutes: Math.round(minutes * 10) / 10 });
  const isLabelled = (index) =>
    index === rounds.length - 1 || x(rounds[index + 1].minutes) - x(rounds[index].minutes) > 36;
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": rounds.map(describe).join("; ") },
    up.map((share) => [
      svg("line", { x1: left, x2: width - right, y1: y(share), y2: y(share) }),
      svg("text", { x: left - 10, y: y(share) + 4, class: "end" }, percent(share)),
    ]),
    across.map((minutes) => svg("text", { x: x(minutes), y: height - bottom + 20 }, number(minutes))),
    svg("text", { x: (left + width - right) / 2, y: height - 4 }, t("minutesCorrected")),
    svg("polyline", { points: rounds.map(({ minutes, wer }) => `${x(minutes)},${y(wer)}`).join(" ") }),
    rounds.map((round, index) => [
      svg("circle", { cx: x(round.minutes), cy: y(round.wer), r: 5 }, svg("title", {}, describe(round))),
      isLabelled(index) &&
        svg("text", { x: x(round.minutes), y: y(round.wer) - 11, class: "value" }, percent(round.wer)),
    ]),
  );
}

/** Round numbers from zero to at least `most`. */
function ticks(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * unit).find((size) => most / size <= 5);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}
