"""Time and memory for a language model of a large text: `python -m benchmarks.language_model FILE --lang LANG`.

The file is treated as `train.lm_text` is. The target is 100 MB of text in 2 GB.
"""

import argparse
import resource
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from allograph.corpus.clips import Clip
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.lm_building import UNIT_ORDER, build_language_model
from allograph.decoding.lm_text import ExtraText, extra_text
from allograph.settings.params import Params
from allograph.settings.train import TrainSettings


def report(what: str) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{what}: {time.process_time():.0f} CPU seconds and at most {peak:.2f} GB so far", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--lang", required=True)
    arguments = parser.parse_args()
    params = Params(lang=arguments.lang, train=TrainSettings(lm_text=str(arguments.file)))
    held_out = [f"held-out sentence {number} " * (1 + number % 50) for number in range(1000)]
    extra = extra_text(params, [Clip(text, "test", text, native=text) for text in held_out])
    if not isinstance(extra, ExtraText):
        parser.error("Name a file of sentences.")
    report(f"Read and checked {arguments.file.stat().st_size / 1e6:.0f} MB")
    transcripts = list(islice(extra, 2000))
    alphabet = Alphabet.of_units(sorted(set("".join(transcripts))))
    lm = build_language_model(alphabet, list, transcripts, UNIT_ORDER, extra)
    report(f"Built, with {[len(level.keys) for level in lm.parts[-1].ngrams.levels]} n-grams")
    with tempfile.TemporaryDirectory() as scratch:
        BeamSearch(alphabet, lm, 1.0, 0.0, 1).save(Path(scratch) / "lm.json")
        BeamSearch.load(Path(scratch) / "lm.json", alphabet)
        report(f"Saved in {sum(path.stat().st_size for path in Path(scratch).iterdir()) / 1e6:.0f} MB, and opened")


if __name__ == "__main__":
    main()
