"""Run git, DVC and allograph as a user would, from this environment."""

import os
import subprocess
import sys
from pathlib import Path


def shell(*command, cwd="."):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def commit(cwd="."):
    shell("git", "add", "-A", cwd=cwd)
    shell("git", "commit", "-qm", "Change", cwd=cwd)


def start_repository(folder):
    shell("git", "init", "-qb", "main", cwd=folder)
    for key, value in {"user.name": "Test", "user.email": "test@example.invalid", "commit.gpgsign": "false"}.items():
        shell("git", "config", key, value, cwd=folder)
