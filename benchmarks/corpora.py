"""Where tests and benchmarks find real speech. docs/figures.md says where each corpus comes from."""

import os
from pathlib import Path

SPEECH = Path(os.environ.get("ALLOGRAPH_SPEECH") or Path(__file__).resolve().parents[2] / "shared/speech").absolute()
