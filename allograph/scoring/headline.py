"""Run the `evaluate` modules, without that library's slow imports or its shared files."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def _hidden(*names: str) -> Iterator[None]:
    """Make importing these modules fail, which `evaluate` takes to mean that an optional package is absent."""
    present = {name: sys.modules[name] for name in names if name in sys.modules}
    sys.modules.update(dict.fromkeys(names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]
        sys.modules.update(present)


def run_modules(references: Sequence[str], hypotheses: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The result of each module, by the name of its rate."""
    # `datasets` looks once for what is installed, so it must load before anything is hidden.
    import datasets  # noqa: F401

    # Only evaluate's task evaluators use these, and they take several seconds to import.
    with _hidden("transformers", "transformers.pipelines", "scipy.stats"):
        from allograph.scoring.metrics.cer import Cer
        from allograph.scoring.metrics.cer_no_spaces import CerNoSpaces
        from allograph.scoring.metrics.mixed_er import MixedEr
        from allograph.scoring.metrics.wer import Wer

    # By default every process on the machine shares one folder of lock and Arrow files.
    with tempfile.TemporaryDirectory() as folder:
        modules = [kind(keep_in_memory=True, cache_dir=folder) for kind in (Cer, Wer, CerNoSpaces, MixedEr)]
        return {module.metric: module.compute(references=references, predictions=hypotheses) for module in modules}
