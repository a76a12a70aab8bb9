"""Time the editor on a three-hour recording with 3,000 drafted lines, in Chromium: `python -m benchmarks.editor`."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import soundfile

from allograph.annotation import files
from allograph.annotation.document import Document
from allograph.annotation.transcript import Segment, Word
from benchmarks.chromium import launched

LINES, LINE_SECONDS, WORDS, RATE = 3000, 3.6, 7, 16000
TRIES = 9
# The milliseconds from the next event of this kind until a condition holds, by the page's own clock.
WATCH = """([cause, effect]) => {
    window.took = new Promise((done) => addEventListener(cause, ({ timeStamp }) => {
        const stop = () => done(performance.now() - timeStamp);
        const state = document.getElementById("save-state");
        if (effect === "playing") player.addEventListener("playing", stop, { once: true });
        else new MutationObserver(() => state.className === "saved" && stop()).observe(state, { attributes: true });
    }, { once: true, capture: true }));
}"""


def save_recording(audio: Path) -> None:
    frames = round(LINE_SECONDS * RATE)
    line = np.random.default_rng(0).normal(0, 0.1, frames) * np.sin(np.linspace(0, WORDS * np.pi, frames))
    with soundfile.SoundFile(audio, "w", RATE, 1) as file:
        for _ in range(LINES):
            file.write(line)
    rng, segments = random.Random(0), []
    for number in range(LINES):
        starts = [round(number * LINE_SECONDS + 0.45 * place, 3) for place in range(WORDS)]
        words = [Word("".join(rng.choices("aiukmnpst", k=6)), start, start + 0.4, rng.random()) for start in starts]
        segments.append(Segment.of(starts[0], round(starts[-1] + 0.5, 3), words)._replace(drafted_by="a model"))

    def draft(document: Document) -> None:
        document.provenance.record_drafts([], document.replace([], segments), are_cut=True)
        doubts = [Segment(w.start, w.end, w.word) for segment in segments for w in segment.words if w.confidence < 0.05]
        document.put_doubts(document.transcripts()[0], doubts)

    path = audio.with_suffix(".eaf")
    files.change(path, draft, new=lambda: files.blank(path, audio))


def cpu_seconds() -> float:
    """Of the server and the browser together. On a busy machine it says more than the clock."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def measure(browser: Any, folder: Path, is_first: bool) -> None:
    command = [sys.executable, "-m", "allograph", "edit", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            tab = browser.new_page(viewport={"width": 1280, "height": 720})
            tab.set_default_timeout(600_000)
            tab.goto(f"{server.stdout.readline().strip()}#search")
            tab.get_by_role("searchbox").wait_for()
            tab.wait_for_timeout(4000)  # The browser's own start is not the editor's.
            start, cpu = time.perf_counter(), cpu_seconds()
            tab.evaluate("location.hash = 'edit?name=tape.wav&at=5400'")
            tab.wait_for_selector("textarea")
            tab.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
            what = "making its peaks" if is_first else "with its peaks cached, in a new server"
            print(f"Opens, {what}: {time.perf_counter() - start:.2f} s ({cpu_seconds() - cpu:.2f} CPU-seconds)")
            if not is_first:
                measure_keys(tab)
            tab.close()
        finally:
            server.terminate()


def measure_keys(tab: Any) -> None:
    strip = tab.locator(".strip")
    trials = {
        "The next line plays": ("keydown", "playing", lambda _: tab.keyboard.press("ArrowDown")),
        "A far line plays": ("click", "playing", lambda n: strip.click(position={"x": 50 + 120 * n, "y": 8})),
        "A letter is saved": ("keydown", "saved", lambda _: tab.keyboard.press("a")),
    }
    for what, (cause, effect, act) in trials.items():
        took = []
        for number in range(TRIES):
            tab.evaluate("player.pause()")
            tab.wait_for_timeout(300)
            tab.evaluate(WATCH, [cause, effect])
            cpu = cpu_seconds()
            act(number)
            took.append((tab.evaluate("took"), 1000 * (cpu_seconds() - cpu)))
        wall, cpus = zip(*took, strict=True)
        print(f"{what} after {median(wall):.0f} ms, at most {max(wall):.0f} ({median(cpus):.0f} CPU-ms)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, launched() as chromium:
        save_recording(Path(scratch, "tape.wav"))
        measure(chromium, Path(scratch), is_first=True)
        measure(chromium, Path(scratch), is_first=False)
