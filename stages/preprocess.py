"""Decode every clip to 16 kHz mono, and store the waveforms as an Arrow dataset."""

import numpy as np

from allograph.audio.files import read_audio
from allograph.audio.prepared import standardized, write_prepared
from allograph.core.console import progress, say
from allograph.corpus.clips import Clip, read_clips
from allograph.corpus.threads import map_in_order
from allograph.settings.run import Run, run_stage


def main(run: Run) -> None:
    def decode(clip: Clip) -> tuple[str, str, np.ndarray]:
        waveform = read_audio(run.paths.corpus / clip.path)
        return clip.id, clip.split, standardized(waveform) if run.params.preprocess.normalize else waveform

    clips = read_clips(run.paths.corpus)
    write_prepared(run.paths.audio, progress(map_in_order(decode, clips), "Decoding", len(clips)))
    say(f"Decoded {len(clips):,} clips ({sum(clip.seconds for clip in clips) / 60:,.1f} min).")


if __name__ == "__main__":
    run_stage(main, __doc__)
