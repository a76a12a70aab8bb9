"""The speed of `allograph transcribe` on one clip and on a long recording, perhaps beside faster-whisper.

    python -m benchmarks.transcription MODEL [WHISPER] [--threads N]

MODEL was trained on the Czech split. WHISPER needs `pip install faster-whisper`, and is its name for the same
published model, or the folder that `ct2-transformers-converter` made of it. It runs in int8, with five beams and its
own VAD.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import allograph
from allograph.audio.files import SAMPLE_RATE, read_audio
from benchmarks.corpora import SPEECH
from benchmarks.harness import measure

PAUSE = 0.5
RIVAL = """
import sys
# CTranslate2 imports these for its converters wherever they are installed, which would slow its start.
sys.modules.update(torch=None, transformers=None)
from faster_whisper import WhisperModel
model = WhisperModel(sys.argv[1], compute_type="int8", cpu_threads=int(sys.argv[2]))
segments, _ = model.transcribe(sys.argv[3], language="cs", beam_size=5, vad_filter=True)
print(sys.argv[3], " ".join(segment.text for segment in segments), sep="\\t")
"""


def recording(path: Path, seconds: float) -> tuple[float, str]:
    """Write test clips one after another until they last so long. Returns their length and their text."""
    with (SPEECH / "cs-fillets/split.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if row["split"] == "test"]
    parts, texts = [], []
    for row in rows:
        parts.append(np.pad(read_audio(SPEECH / "cs-fillets" / row["path"]), (0, round(PAUSE * SAMPLE_RATE))))
        texts.append(row["text"])
        if sum(map(len, parts)) >= seconds * SAMPLE_RATE:
            break
    soundfile.write(path, np.concatenate(parts), SAMPLE_RATE)
    return soundfile.info(path).duration, allograph.normalize(" ".join(texts), "cs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("whisper", nargs="?")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--seconds", type=float, default=90)
    arguments = parser.parse_args()
    commands = {"allograph": [sys.executable, "-m", "allograph", "transcribe", str(arguments.model.resolve())]}
    if arguments.whisper:
        commands["faster-whisper"] = [sys.executable, "-c", RIVAL, arguments.whisper, arguments.threads]
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary, "run")).mkdir()
        short, _ = recording(folder / "short.wav", 1)
        long, reference = recording(folder / "long.wav", arguments.seconds)
        for name, command in commands.items():
            first, second = (
                measure([*command, file], folder, OMP_NUM_THREADS=arguments.threads)
                for file in ("short.wav", "long.wav")
            )
            rate = (second.cpu_seconds - first.cpu_seconds) / (long - short)
            text = next(line for line in second.output.splitlines() if line.startswith("long.wav\t")).split("\t")[1]
            cer = allograph.score([reference], [allograph.normalize(text, "cs")])["cer"]
            print(
                f"{name}: {first.cpu_seconds:.1f} CPU seconds for a clip of {short:.1f} s, and {rate:.3f} for each "
                f"further second. All {long:.0f} s take {second.seconds / long:.2f} of real time, start-up included, "
                f"in {second.peak_gb:.1f} GB, at CER {cer:.3f}.",
                flush=True,
            )


if __name__ == "__main__":
    main()
