"""Work that takes longer than a request: tasks in threads, and a round of learning in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

Progress = Callable[[float], None]
Answer = dict[str, Any]

_WAIT_SECONDS = 0.5
# A page that still wants a result asks for it well within this time. After that it may be out of date.
_FRESH_SECONDS = 5
_MOST_MESSAGES = 12


class _Task:
    def __init__(self, work: Callable[[Progress], Answer]) -> None:
        self.future: Future[Answer] = Future()
        self.done, self.asked = 0.0, time.monotonic()
        # Unlike a pool's threads, a daemon does not keep Ctrl-C waiting.
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _run(self, work: Callable[[Progress], Answer]) -> None:
        try:
            self.future.set_result(work(lambda done: setattr(self, "done", done)))
        except Exception as error:
            self.future.set_exception(error)


class Tasks:
    """The page repeats its request until the work is done, and gets the progress meanwhile."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, _Task] = {}
        self._lock = threading.Lock()

    def answer(self, key: Hashable, work: Callable[[Progress], Answer]) -> Answer:
        with self._lock:
            fresh = time.monotonic() - _FRESH_SECONDS
            self._tasks = {k: task for k, task in self._tasks.items() if task.asked > fresh or not task.future.done()}
            task = self._tasks[key] = self._tasks.get(key) or _Task(work)
            task.asked = time.monotonic()
        if not wait([task.future], _WAIT_SECONDS).done:
            return {"working": {"done": task.done}}
        with self._lock:
            self._tasks.pop(key, None)
        return task.future.result()


class Learning:
    """`allograph update`, one round at a time. `running` is its progress, and `outcome` how the last one ended."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self.running: Answer | None = None
        self.outcome: Answer | None = None

    def start(self, lang: str, tiers: Sequence[str]) -> None:
        # -P: a Python file among the recordings must not be imported in place of a library.
        command = [sys.executable, "-P", "-m", "allograph", "update", str(self._folder), f"--lang={lang}", "--json"]
        command += ["--progress", *(f"--tier={tier}" for tier in tiers)]
        with self._lock:
            if self.running:
                return
            result = tempfile.TemporaryFile()  # noqa: SIM115 (`_follow` closes it)
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=result,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"PYTHONUTF8": "1"},
            )
            self.running = {"step": "", "done": 0, "seconds_left": None, "cancelling": False}
            threading.Thread(target=self._follow, args=[self._process, self.running, result], daemon=True).start()

    def cancel(self) -> None:
        with self._lock:
            if self.running and self._process:
                self.running["cancelling"] = True
                self._process.send_signal(signal.SIGTERM)

    def _follow(self, process: "subprocess.Popen[str]", running: Answer, result: IO[bytes]) -> None:
        messages = []
        with process, result:
            for line in process.stderr or ():
                if (progress := _json_object(line)) and "step" in progress:
                    running.update(progress)
                elif line.strip():
                    messages.append(line.rstrip())
            process.wait()
            result.seek(0)
            summary = _json_object(result.read())
        said = "\n".join(messages[-_MOST_MESSAGES:])
        if summary:
            self.outcome = summary | {"warnings": [line for line in messages if line.startswith("Warning: ")]}
        elif running["cancelling"]:
            self.outcome = {"cancelled": True}
        else:
            self.outcome = {"error": said or f"allograph update ended with status {process.returncode}."}
        self.running = None


def _json_object(text: str | bytes) -> Answer | None:
    with suppress(ValueError):
        if isinstance(content := json.loads(text), dict):
            return content
    return None
