"""`allograph export`: write the transcript of an annotation file in another format."""

import argparse
from contextlib import suppress
from pathlib import Path

from allograph.annotation import files
from allograph.annotation.document import Link
from allograph.annotation.transcript import State
from allograph.cli.recordings import check_output, check_tiers
from allograph.core.console import counted, say, warn
from allograph.core.errors import UserError
from allograph.core.storage import write_bytes
from allograph.corpus.layouts.media import microphones

_SUFFIXES = {"flextext": ".flextext", "srt": ".srt", "vtt": ".vtt", "textgrid": ".TextGrid", "text": ".txt"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="annotation files, such as ELAN's")
    parser.add_argument("--format", choices=_SUFFIXES, required=True, help="the format to write")
    parser.add_argument("--output", type=Path, metavar="DIR", help="where files go (default: beside each one)")
    parser.add_argument("--tier", action="append", default=[], metavar="NAME", help="a tier that holds the transcript")
    parser.add_argument("--lang", help="for FLEx, the writing system's code (default: the draft's language)")


def run(arguments: argparse.Namespace) -> int:
    check_output(arguments, writes_files=True)
    suffix = _SUFFIXES[arguments.format]
    for path in arguments.files:
        target = ((arguments.output or path.parent) / path.name).with_suffix(suffix)
        if target.exists():
            raise UserError(f"{target} exists. Remove it, or name another folder with --output.")
        check_tiers(path, arguments.tier)
        document = files.read(path, arguments.tier)
        segments = [segment for segment in document.segments if segment.text.strip()]
        if not segments:
            raise UserError(f"{path} has no transcript with times. If one of its tiers does, name it with --tier.")
        unchecked = sum(segment.state not in (State.CHECKED, State.ALIGNED) for segment in segments)
        if unchecked and suffix == ".txt" and not arguments.output:
            raise UserError(
                f"{path} holds uncorrected drafts, and a .txt beside the recording would pass for a person's "
                "transcript. Name a folder outside the corpus with --output."
            )
        if suffix == ".flextext":
            document.properties["lang"] = arguments.lang or document.provenance.lang
            if document.properties["lang"] == "und":
                raise UserError("FLEx needs the code of your project's writing system. Give it with --lang.")
            with suppress(UserError):
                recording = microphones(document)[""]
                document.links = [Link([recording.path.resolve().as_uri()], recording.origin)]
        write_bytes(target, files.exported(document, suffix))
        say(f"Wrote {target}")
        if unchecked:
            warn(f"{target} holds {counted(unchecked, 'annotation')} that nobody has corrected or approved.")
    return 0
