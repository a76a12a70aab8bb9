"""Give one fold its clips of the audio that was decoded for all folds, without a copy."""

import argparse
from pathlib import Path

from allograph.audio.prepared import write_view
from allograph.core.errors import plain_errors
from allograph.corpus.clips import read_clips


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--params", "--corpus-dir", "--pool-dir", "--audio-dir"):
        parser.add_argument(option, type=Path, required=True)
    arguments = parser.parse_args()
    with plain_errors():
        splits = {clip.id: clip.split for clip in read_clips(arguments.corpus_dir)}
        write_view(arguments.audio_dir, arguments.pool_dir, splits)


if __name__ == "__main__":
    main()
