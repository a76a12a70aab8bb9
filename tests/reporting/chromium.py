"""Drive headless Chromium through its DevTools pipe, which needs no port and no driver."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --mute-audio --remote-debugging-pipe"
)


def find_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


class Tab:
    def __init__(self, process):
        self.process, self.session, self.sent, self.unread, self.events = process, {}, 0, b"", []
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Page.enable")
        self.send("Network.enable")

    def receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium has quit"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def send(self, method, **params):
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.sent:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, width=1000):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        reply = self.send(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True, userGesture=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")


@contextmanager
def open_tab(profile):
    flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    # Chromium reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", find_chromium(), *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield Tab(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
