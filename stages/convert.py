"""Normalise each transcript in its own language, and write it in the chosen script."""

from collections import Counter

from allograph.core.console import progress, say, warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import write_json
from allograph.corpus.clips import read_clips, write_references
from allograph.settings.run import Run, run_stage
from allograph.text.measures import TextSummary, by_frequency, listing, usual_letters
from allograph.text.signs import choice_of_signs, signs_by_language
from allograph.text.spelling import Spelling, script_for


def main(run: Run) -> None:
    lang, script, settings = run.params.lang, run.params.script, run.params.text
    clips = read_clips(run.paths.corpus, lang)
    languages = sorted({clip.lang for clip in clips})
    spelling = Spelling(lang, script, settings)
    if signs := signs_by_language(((clip.text, clip.lang) for clip in clips), spelling):
        raise UserError(choice_of_signs(signs, settings.keep))
    for clip in progress(clips, "Converting"):
        clip.native = spelling.normalizer(clip.lang)(clip.text)
        clip.reference = spelling.converter(clip.lang)(clip.native)
    write_references(run.paths.text, clips)
    transcribed = [clip for clip in clips if clip.role != Role.UNLABELLED]
    say(f"Wrote {len(transcribed)} references in {script} script.")

    safe_notes = []
    if unfit := [code for code in languages if script_for(code, script) != script]:
        safe_notes.append(f"The script {script} does not apply to {', '.join(unfit)}, whose text stays native.")
    notes = []
    if left := spelling.unconverted:
        share = left.total() / sum(len(clip.native.replace(" ", "")) for clip in clips)
        notes.append(
            f"Characters with no conversion to {script} stay as they are ({left.total()}, {share:.1%} of the text): "
            f"{listing(left)}. text.replace can respell them."
        )
    if empty := Counter(clip.split for clip in transcribed if not clip.reference):
        notes.append(f"Clips with no text left after normalising keep an empty reference: {listing(empty)}.")
    usual = usual_letters(clip.reference for clip in clips if clip.role == Role.TRAIN)
    summary = TextSummary(unconverted=by_frequency(left), usual_letters=usual, notes=notes, safe_notes=safe_notes)
    write_json(run.paths.text / "summary.json", summary, version=1)
    for note in (*safe_notes, *notes):
        warn(note)


if __name__ == "__main__":
    run_stage(main, __doc__)
