"""Check the stored audio, and make it a data set that `datasets.load_from_disk` opens."""

import os
from collections.abc import Sequence
from pathlib import Path

from allograph.audio import store
from allograph.core.console import progress, say
from allograph.core.parallel import map_in_threads
from allograph.core.storage import write_text
from allograph.corpus.clips import Clip, read_clips
from allograph.settings.run import Run, run_stage


def main(run: Run) -> None:
    clips, folder, normalize = read_clips(run.paths.corpus), run.paths.audio, run.params.preprocess.normalize
    # DVC warns of an empty output.
    write_text(folder / store.SHARDS / "README", "Shards that differ from the corpus's own are written here.\n")
    # Only changed samples, or those of format 1, are stored a second time.
    if normalize or any(clip.offset is None for clip in clips):
        shards = copied(clips, folder / store.SHARDS, normalize)
    else:
        shards = checked([run.paths.corpus / path for path in dict.fromkeys(clip.path for clip in clips)])
    store.remove_other_shards(folder / store.SHARDS, shards)
    places = [Path(os.path.relpath(shard.parent.resolve(), folder.resolve()), shard.name) for shard in shards]
    store.write_dataset(folder, [place.as_posix() for place in places])
    say(f"Prepared {len(clips):,} clips ({sum(clip.seconds for clip in clips) / 60:,.1f} min).")


def checked(shards: list[Path]) -> list[Path]:
    verdicts = progress(map_in_threads(store.is_intact, shards), "Checking audio", len(shards), "shard")
    for shard, is_intact in zip(shards, verdicts, strict=True):
        if not is_intact:
            raise store.damaged_shard(shard)
    return shards


def copied(clips: Sequence[Clip], folder: Path, normalize: bool) -> list[Path]:
    def write(places: range) -> Path:
        some = [clips[place] for place in places]
        waveforms = [store.standardized(clip.waveform()) if normalize else clip.waveform() for clip in some]
        ids, splits, digests = [c.id for c in some], [c.split for c in some], [c.digest for c in some]
        return Path(store.write_shard(folder, ids, splits, digests, waveforms).path)

    # Floats take twice the room, and DVC keeps a copy.
    store.require_room({folder: 4 * sum(clip.seconds for clip in clips)}, "leave preprocess.normalize off")
    ranges = store.shard_ranges([clip.id for clip in clips], [clip.samples for clip in clips])
    return list(progress(map_in_threads(write, ranges), "Storing audio", len(ranges), "shard"))


if __name__ == "__main__":
    run_stage(main, __doc__)
