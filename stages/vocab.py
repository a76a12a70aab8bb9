"""Take the inventory of units from the training split, and measure how complex the writing is."""

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import write_json
from allograph.corpus.clips import open_clips
from allograph.settings.run import Run, run_stage
from allograph.text.measures import RARE, VocabStats, by_frequency, entropy_bits, listing, without_spaces
from allograph.text.vocabulary import Vocabulary


def main(run: Run) -> None:
    settings = run.params.vocab
    texts: dict[str, list[str]] = {}
    clips = open_clips(run.paths)
    for clip in clips:
        if clip.role != Role.UNLABELLED:
            texts.setdefault(clip.split, []).append(clip.reference)
    train = texts.pop("train", [])
    if not any(train):
        raise UserError("The training split has no text after normalising. Check the corpus and the `text` settings.")

    vocabulary = Vocabulary.from_texts(train, settings.units == "clusters", settings.multigraphs, settings.min_count)
    if not "".join(vocabulary.units).strip():
        raise UserError(f"vocab.min_count is {settings.min_count}, but no unit is that frequent in training. Lower it.")
    units = vocabulary
    if settings.subwords:
        if settings.subwords <= len(vocabulary):
            raise UserError(f"vocab.subwords is {settings.subwords}, but the letters alone are {len(units)}. Raise it.")
        units = vocabulary.with_subwords(train, settings.subwords)
    units.save(run.paths.vocab)

    graphemes = without_spaces(vocabulary.count(train))
    entropy = entropy_bits(graphemes.values())
    seconds = sum(clip.seconds for clip in clips if clip.role == Role.TRAIN)
    left_out = vocabulary.unknown(train)
    rare = {unit: count for unit, count in graphemes.items() if count <= RARE or unit in left_out}
    unseen = {split: by_frequency(vocabulary.unknown(texts[split])) for split in sorted(texts)}
    stats = VocabStats(
        graphemes=len(graphemes),
        entropy_bits=round(entropy, 4),
        graphemes_per_second=round(graphemes.total() / seconds, 4),
        units=len(units),
        unseen=unseen,
        rare=by_frequency(rare),
    )
    write_json(run.paths.vocab / "stats.json", stats, version=1)

    say(f"{len(units)} units; {len(graphemes)} graphemes with an entropy of {entropy:.2f} bits.")
    if unused := sorted(set(settings.multigraphs) - set(vocabulary.units)):
        warn(f"These vocab.multigraphs are absent from the training text, or too rare: {', '.join(unused)}.")
    if vocabulary.clusters and run.params.script == "jamo":
        warn("A grapheme cluster of jamo is a whole syllable. To learn single jamo, use -S vocab.units=code_points.")
    if left_out:
        say(f"Left out as rarer than vocab.min_count: {listing(left_out)}.")
    for split, lacking in unseen.items():
        if lacking:
            say(f"Units in {split} that the vocabulary lacks, which will count as errors: {listing(lacking)}.")


if __name__ == "__main__":
    run_stage(main, __doc__)
