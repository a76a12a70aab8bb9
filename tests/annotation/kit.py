"""Drafts, and what a person does to them in another program."""

import json

import pympi

from allograph.annotation import files
from allograph.annotation.provenance import beside


def record(path, written, author="model"):
    """Provenance of format 1."""
    written = [{"start": start, "end": end, "text": text} for start, end, text in written]
    beside(path).write_text(json.dumps({"format": 1, "author": author, "approved": False, "annotations": written}))


def retype(path, old, new):
    """Change the first such text, as ELAN, Praat or a subtitle editor would, and leave the tier of words alone."""
    content = path.read_text("utf-8")
    assert old in content
    path.write_text(content.replace(old, new, 1), "utf-8")


def lines(path):
    return [(segment.text, segment.state) for segment in files.read(path).segments if segment.text.strip()]


def interlinear(path, speakers=("A",)):
    """Sentences of a second each under numbered references, with a translation and words."""
    document = pympi.Eaf(author="A person")
    document.remove_tier("default")
    document.add_linguistic_type("same", "Symbolic_Association", False)
    document.add_linguistic_type("parts", "Symbolic_Subdivision", False)
    for turn, speaker in enumerate(speakers):
        document.add_tier(f"ref@{speaker}", part=speaker)
        for name, kind, parent in (("tx", "same", "ref"), ("ft", "same", "tx"), ("mb", "parts", "tx")):
            document.add_tier(f"{name}@{speaker}", kind, f"{parent}@{speaker}")
        for second, (text, meaning) in enumerate((("ari", "yes"), ("mana", "no")), 2 * turn):
            document.add_annotation(f"ref@{speaker}", 1000 * second, 1000 * second + 1000, f"story.{second:03}")
            document.add_ref_annotation(f"tx@{speaker}", f"ref@{speaker}", 1000 * second + 1, text)
            sentence = f"a{document.maxaid}"
            for name, value in (("ft", meaning), ("mb", f"{text}-")):
                document.tiers[f"{name}@{speaker}"][1][document.generate_annotation_id()] = sentence, value, None, None
    document.to_file(str(path))
    return path


def tiers(path):
    return {tier.name: [segment[:3] for segment in tier.segments if segment.text] for tier in files.read(path).tiers}
