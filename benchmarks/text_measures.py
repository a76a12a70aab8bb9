"""Our measures of a writing system's complexity, beside published ones: `python -m benchmarks.text_measures`."""

import argparse
import csv
from collections import Counter
from pathlib import Path

from allograph.text.converters.japanese import hepburn
from allograph.text.logographicity import logographicity
from allograph.text.measures import entropy_bits, without_spaces
from allograph.text.spelling import Spelling

CODES = {
    **{"Japanese": "ja", "Korean": "ko", "Chinese": "zh-CN", "Thai": "th", "Arabic": "ar", "English": "en"},
    **{"French": "fr", "Italian": "it", "Czech": "cs", "Swedish": "sv-SE", "Dutch": "nl", "German": "de"},
    **{"Lithuanian": "lt", "Polish": "pl", "Basque": "eu", "Indonesian": "id", "Kabyle": "kab", "Swahili": "sw"},
    **{"Hungarian": "hu", "Russian": "ru", "Tatar": "tt", "Abkhaz": "ab", "Georgian": "ka", "Armenian": "hy"},
    "Hindi": "hi",
}
SIZES = (2_000, 20_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a folder of LANG.txt files, a sentence to a line")
    parser.add_argument("published", type=Path, help="the table in the README of Taguchi and Chiang's code")
    arguments = parser.parse_args()
    header = ["Language", "Script", "Sentences", "Graphemes", "Published", "Entropy", "Published", "With spaces"]
    header += [f"Logographicity, {size:,}" for size in SIZES]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in csv.DictReader(arguments.published.read_text(encoding="utf-8").splitlines()):
        lang = CODES[row["lang"]]
        path = arguments.text / f"{lang}.txt"
        if not path.exists():
            continue
        script = row["script"].partition("+")[0] if row["script"].islower() else "native"
        texts = path.read_text(encoding="utf-8").splitlines()
        counts = Counter("".join(map(Spelling(lang, script), texts)))
        graphemes = without_spaces(counts)
        cells = [row["lang"], script, len(texts), len(graphemes), row["graphemes"]]
        cells += [f"{entropy_bits(graphemes.values()):.2f}", row["entropy"], f"{entropy_bits(counts.values()):.2f}"]
        values = [logographicity(lang, script, texts, size) for size in SIZES]
        cells += ["" if value is None else f"{value:.2f}" for value in values]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if (japanese := arguments.text / "ja.txt").exists():
        kana = "".join(map(Spelling("ja", "kana"), japanese.read_text(encoding="utf-8").splitlines()))
        counts = Counter(" ".join(hepburn(kana.replace(" ", ""))))
        print(f"\nRomaji with a space after each mora, spaces counted: {entropy_bits(counts.values()):.2f} bits")


if __name__ == "__main__":
    main()
