import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from allograph.cli import main
from tests.release.kept import unpack

TEXTS = [f"The {word} door, Sir!" for word in ("red", "blue", "green", "pink", "grey", "tan", "teal", "gold")]


def write_corpus(rows, header="path\ttext"):
    for n, row in enumerate(rows):
        path = Path("corpus", row.partition("\t")[0])
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.sin(np.arange(48000) / (3 + n)) / 2, 16000)
    Path("corpus/manifest.tsv").write_text("\n".join([header, *rows]), encoding="utf-8")


def write_lines(lines, name="system.txt"):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_corpus([f"a/{n}.wav\t{text}" for n, text in enumerate(TEXTS)])

    def run(systems, *options, corpus="corpus", lang="en", as_json=True):
        assert main(["evaluate", *systems, corpus, "--lang", lang, *options, *["--json"] * as_json]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if as_json else output

    return run


def test_both_sides_are_normalised_alike_and_nothing_is_written(evaluate):
    system = write_lines(f"corpus/a/{n}.wav\t{text.upper().replace(',', '')}" for n, text in enumerate(TEXTS))
    scores = evaluate([system])
    assert [scores[key] for key in ("clips", "cer", "cer_low", "wer", "cer_final", "missing")] == [8, 0, 0, 0, 0, 0]
    assert sorted(path.name for path in Path().iterdir()) == ["corpus", system]


def test_a_missing_transcript_counts_as_deletions_and_is_reported(evaluate):
    system = write_lines(["", *(f"corpus/a/{n}.wav\t{TEXTS[n]}" for n in range(1, 8)), "elsewhere.wav\tx"])
    scores = evaluate([system])
    assert (scores["clips"], scores["missing"], scores["deletions"]) == (8, 1, len("the red door sir"))
    page = evaluate([system], as_json=False)
    assert "has no transcript for 1 of 8 clips" in page
    assert "Left out: 1 line" in page


@pytest.mark.parametrize("name", ["{}.wav", "{}", "/mnt/other/a/{}.flac", "D:\\audio\\a\\{}.WAV"])
def test_transcripts_made_elsewhere_find_their_clips(evaluate, name):
    lines = [json.dumps({"path": name.format(n), "text": text}) for n, text in enumerate(TEXTS)]
    assert evaluate([write_lines(lines)])["cer"] == 0


def test_a_file_of_the_same_name_in_another_split_is_not_taken_for_a_missing_one(evaluate):
    rows = [
        f"{split}/{n}.wav\t{TEXTS[n + 4 * (split == 'test')]}\t{split}" for split in ("train", "test") for n in range(4)
    ]
    write_corpus(rows, "path\ttext\tsplit")
    system = write_lines(["/copy/" + row.rpartition("\t")[0] for row in rows[:-1]])
    scores = evaluate([system], "--split", "test", corpus="corpus/manifest.tsv")
    assert (scores["clips"], scores["missing"], scores["substitutions"]) == (4, 1, 0)
    with pytest.raises(SystemExit, match=r'"0\.wav" could be'):
        evaluate([write_lines(["0.wav\tx"])], corpus="corpus/manifest.tsv")


def test_timed_words_are_shared_among_the_segments_of_a_recording(evaluate):
    write_corpus(["long.wav\tone two\t0\t1", "long.wav\tthree\t2\t3"], "path\ttext\tstart\tend")
    times = {"one": 0.1, "two": 0.5, "unannotated": 1.4, "three": 2.2}
    words = [{"word": word, "start": start, "end": start + 0.3} for word, start in times.items()]
    line = {"path": "corpus/long.wav", "text": " ".join(times), "segments": [{"words": words}]}
    assert evaluate([write_lines([json.dumps(line)])], corpus="corpus/manifest.tsv")["cer"] == 0
    with pytest.raises(SystemExit, match="has no times"):
        evaluate([write_lines(["corpus/long.wav\tone two three"])], corpus="corpus/manifest.tsv")


def test_transcripts_are_converted_to_the_script_once(evaluate):
    write_corpus(["a.wav\t한국", "b.wav\t서울"])
    system = write_lines(["a.wav\t한구", "b.wav\t서울"])
    assert evaluate([system], "--script", "jamo", corpus="corpus/manifest.tsv", lang="ko")["cer"] == round(1 / 11, 4)
    system = write_lines(["a.wav\thangug", "b.wav\tSEOUL"])
    scores = evaluate([system], "--written-in", "roman", corpus="corpus/manifest.tsv", lang="ko")
    assert (scores["script"], scores["substitutions"]) == ("roman", 5)


@pytest.mark.slow
def test_two_systems_get_the_paired_verdict_and_a_page_that_replaces_no_other_file(evaluate):
    poor = write_lines((f"{n}.wav\t{text[5 + n % 2 :]}" for n, text in enumerate(TEXTS)), "poor.txt")
    good = write_lines((f"{n}.wav\t{text}" for n, text in enumerate(TEXTS)), "good.txt")
    scores = evaluate([poor, good])
    assert (scores["second"]["cer"], scores["comparison"]["verdict"]) == (0, "better")
    assert scores["comparison"]["low"] < scores["comparison"]["change"] == -scores["cer"]
    assert "Verdict on poor.txt: worse." in evaluate([good, poor], "--html", "page.html", as_json=False)
    assert Path("page.html").read_text(encoding="utf-8").count('"audio":"') == 16
    with pytest.raises(SystemExit, match="not a page that allograph wrote"):
        evaluate([good], "--html", poor)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "is empty"),
        (["0.wav the red door"], "line 1: there is no tab"),
        (["0.wav\tred\tanna"], "more than two columns"),
        (["other.wav\tred"], "No line of system.txt names a clip"),
        (["0.wav\tred", "0.wav\tbed"], "lines 1 and 2: two transcripts"),
        (['{"path": "0.wav"}'], "line 1: there is no 'text'"),
        (['{"path": "0.wav", "text": null}'], "null should be a string"),
        (['{"path": "0.wav", "text": "a"}', '{"path": '], "line 2: Expecting"),
    ],
)
def test_a_file_that_cannot_be_scored_gets_a_plain_message(evaluate, lines, message):
    with pytest.raises(SystemExit, match=message):
        evaluate([write_lines(lines)])


@pytest.mark.parametrize("name", ["absent.jsonl", "corpus/absent"])
def test_a_mistyped_path_is_not_sought_on_the_hub(evaluate, name):
    with pytest.raises(SystemExit, match="does not exist"):
        evaluate([name])


@pytest.mark.slow
def test_a_probe_scores_as_its_printed_transcripts_do_and_beats_the_published_model(evaluate, tmp_path, capsys):
    stored = unpack("outputs", tmp_path / "stored")
    model, tones = str(stored / "data/model"), str(stored / "tones")
    assert main(["transcribe", model, tones]) == 0
    printed = evaluate([write_lines(capsys.readouterr().out.splitlines())], corpus=tones)
    scores = evaluate([model, str(stored / "tiny-whisper")], corpus=tones)
    assert (scores["clips"], scores["cer"], scores["fingerprint"]) == (10, printed["cer"], printed["fingerprint"])
    assert scores["cer"] < 0.2 < scores["second"]["cer"]
    assert scores["comparison"]["verdict"] == "worse"


def test_no_system_is_scored_on_what_one_of_them_trained_on_unless_train_is_asked_for(evaluate, tmp_path):
    stored = unpack("outputs", tmp_path / "stored", "39a957f")
    model, tones = str(stored / "models/probe"), str(stored / "tones")
    whole, train = evaluate([model], corpus=tones), evaluate([model], "--split", "train", corpus=tones)
    assert train["trained_on"] == train["clips"] and "trained_on" not in whole
    assert whole["clips"] == len(list((stored / "tones").glob("*.wav"))) - train["clips"]
    assert f"Not scored: {train['clips']} clips that a model or its ancestor trained on." in whole["notes"]


def timed(*segments):
    """Each segment is its start, its end and its words, as `word`, or `word@middle` where the word has times."""

    def word(entry):
        text, _, time = entry.partition("@")
        return {"word": text} | ({"start": float(time) - 0.1, "end": float(time) + 0.1} if time else {})

    listed = [{"start": a, "end": b, "text": text, "words": list(map(word, text.split()))} for a, b, text in segments]
    return [write_lines([json.dumps({"path": "corpus/long.wav", "text": "", "segments": listed})])]


def write_long(*rows):
    write_corpus([f"long.wav\t{row}" for row in rows], "path\ttext\tstart\tend")


def test_marks_and_labels_are_removed_from_transcripts_as_from_references(evaluate):
    lines = [f'"{n}.wav"\t"[SPEAKER_00]: [noise] {text} ""[BLANK_AUDIO]"""' for n, text in enumerate(TEXTS)]
    assert evaluate([write_lines(lines)])["cer"] == 0


def test_signs_that_the_corpus_uses_as_letters_are_scored(evaluate):
    write_corpus(["a.wav\t!xoo !ama", "b.wav\t!kung ta"])
    system = write_lines(["a.wav\txoo ama", "b.wav\tkung ta"])
    assert evaluate([system], corpus="corpus/manifest.tsv", lang="nmn")["deletions"] == 3


@pytest.mark.parametrize(
    "segments",
    [
        [(0, 3, "the@0.3 boat@1.2 came@1.8 late@2.6"), (1, 2, "oh@1.3 really@1.7")],
        [(0, 3, "the@0.3 boat@1.2 oh@1.3 really@1.7 came@1.8 late@2.6")],
    ],
)
def test_a_word_in_overlapping_clips_is_scored_once(evaluate, segments):
    write_long("the boat came late\t0\t3", "oh really\t1\t2")
    scores = evaluate(timed(*segments), corpus="corpus/manifest.tsv")
    assert scores["wer"] == 0
    assert "2 clips overlap" in scores["notes"][0]


@pytest.mark.parametrize("text", ["one@0.2 two@0.8 12 fish@2.5", "one two 12 fish@2.5", "one two 12 fish"])
def test_a_word_without_times_lies_between_its_neighbours(evaluate, text):
    write_long("one two\t0\t1", "12 fish\t1\t3")
    assert evaluate(timed((0, 3, text)), corpus="corpus/manifest.tsv")["wer"] == 0


def test_words_between_clips_are_insertions_in_silence_and_counted_in_a_note_on_sound(evaluate):
    write_long("one\t0\t1", "two\t2\t3")
    system = timed((0, 3, "one@0.5 [music@1.3 playing]@1.4 thanks@1.5 two@2.5"))
    scores = evaluate(system, corpus="corpus/manifest.tsv")
    assert scores["wer"] == 0
    assert scores["notes"][0].startswith("Not scored: 1 word")
    samples, rate = soundfile.read("corpus/long.wav")
    samples[rate : 2 * rate] = 0
    soundfile.write("corpus/long.wav", samples, rate)
    assert evaluate(system, corpus="corpus/manifest.tsv")["wer"] == 0.5


def test_a_spreadsheet_of_transcripts_may_have_a_header_more_columns_and_line_breaks(evaluate):
    broken = [text.replace(" ", "\n", 1) for text in TEXTS]
    assert evaluate([write_lines(f'{n}.wav\t"{text}"' for n, text in enumerate(broken))])["cer"] == 0
    table = ["Text;Score;File", *(f'"{text}";0.9;{n}.wav' for n, text in enumerate(TEXTS))]
    assert evaluate([write_lines(table, "system.csv")])["cer"] == 0
