"""What a table's cells mean, and that each row gets its own audio."""

import gzip
import json

import openpyxl
import pytest

from allograph.core.errors import UserError
from tests.corpus.kit import take, write, write_tone, write_two_channels
from tests.corpus.listings import folder_of, listed, table

SENTENCES = ["the boat came in", "we ate the fish", "then we all slept", "it rained all night"]


def column(root, heading, values, lang="en", **card):
    lines = (f"{n}.wav|sentence number {n}|{value}" for n, value in enumerate(values))
    return listed(table(root, f"path|text|{heading}", *lines), lang, **card)


def with_texts(root, texts, **card):
    return listed(table(root, "path|text", *(f"{n}.wav|{text}" for n, text in enumerate(texts))), **card)


def workbook(path, sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["NaN", "<NA>", "N/A", "\\N"], "no text"),
        (["nan", "nan"], "no text"),
        (["#N/A", "#NAME?", "#DIV/0!", "#WERT!", "Err:502"], "malformed row"),
    ],
)
def test_what_programs_write_for_no_value_is_no_transcript(tmp_path, cells, reason):
    found = with_texts(tmp_path, SENTENCES + cells)
    assert (found.texts, found.reasons) == (sorted(SENTENCES), [reason] * len(cells))


@pytest.mark.parametrize("texts", [[*SENTENCES, "NA", "null", "None", "nan", "#tag!"], ["nan", "nan", "kay", "dlo"]])
def test_words_that_look_like_no_value_stay(tmp_path, texts):
    assert with_texts(tmp_path, texts).texts == sorted(texts)


def test_nan_in_json_is_an_empty_cell(tmp_path):
    item = {"path": "a.wav", "text": float("nan"), "speaker": float("nan"), "split": float("nan")}
    (row,) = listed(write(tmp_path / "m.jsonl", json.dumps(item))).kept
    assert (row.text, row.speaker, row.split) == ("", None, None)


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["1", "2.5", "17"], "numbers"),
        (["item1", "item2", "item3"], "codes"),
        (["AB_01", "CD_02", "EF_03"], "codes"),
        (["done"] * 4, "one repeated value"),
        (["a.txt", "b.txt", "c.txt"], "file names"),
    ],
)
def test_a_column_that_is_no_speech_is_refused_unless_the_card_names_it(tmp_path, texts, kind):
    with pytest.raises(UserError, match=f'"text" holds {kind}'):
        with_texts(tmp_path, texts)
    assert with_texts(tmp_path, texts, columns={"text": "text"}).texts == sorted(texts)


def test_tone_numbers_are_speech(tmp_path):
    assert len(with_texts(tmp_path, ["ma1", "ni3", "kha214", "to55"]).kept) == 4


def test_the_column_with_words_is_chosen_over_one_of_numbers(tmp_path):
    lines = (f"{n}.wav|{n}|{text}|adult|" for n, text in enumerate(SENTENCES))
    found = listed(table(tmp_path, "path|sentence|transcription|age|empty", *lines))
    assert found.texts == sorted(SENTENCES)
    assert sorted(found.unread) == ["manifest.tsv, column age", "manifest.tsv, column sentence"]


def test_sheets_that_were_not_read_are_listed(tmp_path):
    sheets = {name: [["path", heading], ["a.wav", name]] for name, heading in (("A", "text"), ("B", "přepis"))}
    found = listed(workbook(tmp_path / "m.xlsx", sheets | {"hidden": sheets["A"]}))
    assert (found.texts, list(found.unread)) == (["A"], ["m.xlsx, sheet B", "m.xlsx, sheet hidden"])
    assert "no text column; it has: path, přepis" in found.unread["m.xlsx, sheet B"]


@pytest.mark.parametrize(
    ("heading", "values", "expected"),
    [
        ("lang", ["cs", "pl", "", "nan", "NaN", "mixed"], ["cs", "pl", None, "nan", None, None]),
        ("lang", ["kab", "kab"], ["kab", "kab"]),
        ("Language", ["Czech", "polish"], ["cs", "pl"]),
        ("locale", ["zh-CN", "sv-SE"], ["zh-CN", "sv-SE"]),
        ("locale", ["sv-SE", "sv-SE"], [None, None]),
        ("language", ["zh", "en", "mixed"], [None] * 3),
    ],
)
def test_a_column_gives_each_rows_language(tmp_path, heading, values, expected):
    found = column(tmp_path, heading, values)
    assert [row.lang for row in found.kept] == expected
    assert bool(found.notes or found.unread) == (None in expected)


@pytest.mark.parametrize(
    ("heading", "values", "expected"),
    [
        ("channel", ["0", "1", ""], [0, 1, None]),
        ("channel", ["1", "2"], [0, 1]),
        ("channel_selector", ["1", "average"], [1, None]),
        ("Channel", ["A", "right"], [0, 1]),
        ("channel", ["radio", "web"], [None, None]),
    ],
)
def test_a_column_gives_each_rows_channel(tmp_path, heading, values, expected):
    assert [row.channel for row in column(tmp_path, heading, values).kept] == expected


@pytest.mark.parametrize(("record", "expected"), [(write_two_channels, 1), (write_tone, None)])
def test_a_channel_column_is_not_applied_to_files_that_were_already_split(tmp_path, record, expected):
    path = table(tmp_path, "path|text|channel", "a.wav|word|B")
    record(tmp_path / "a.wav")
    assert listed(path).kept[0].channel == expected


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Begin Time - ss.msec|End Time - ss.msec", "2.1|3.9"),
        ("Begin Time - hh:mm:ss.ms|Duration - hh:mm:ss.ms", "00:00:02.100|00:00:01.800"),
        ("Begin Time - msec|End Time - msec", "2100|3900"),
        ("tmin|tmax", "2.1|3.9"),
        ("Start time (s)|finish", "2,1|3,9"),
        ("start_ms|end_ms", "2,100|3,900"),
        ("Start (ms)|Duration (ms)", "2.100|1.800"),
        ("start_ms|end_ms", "2100.000|3900.000"),
    ],
)
def test_times_are_found_under_their_usual_headings(tmp_path, headings, cells):
    (row,) = listed(table(tmp_path, f"path|text|{headings}", f"a.wav|word|{cells}")).kept
    assert (row.start, row.end) == pytest.approx((2.1, 3.9))


def test_a_card_names_time_columns_and_their_heading_gives_the_unit(tmp_path):
    path = table(tmp_path, "path|text|od [ms]|do [ms]", "a.wav|one|0|900", "a.wav|two|900|1,900")
    with pytest.raises(UserError, match=r"line 2 and line 3 give different texts for one recording.*no usable times"):
        listed(path)
    assert [row.end for row in listed(path, columns={"start": "od [ms]", "end": "do [ms]"}).kept] == [0.9, 1.9]


@pytest.mark.parametrize(
    "lines",
    [("path|text|start|until", "a.wav|one|0|1", "a.wav|two|1|2"), ("path|text", "a.wav|one", "./A.mp3|two")],
)
def test_different_texts_for_the_same_audio_stop_the_run(tmp_path, lines):
    with pytest.raises(UserError, match="different texts for one recording"):
        listed(table(tmp_path, *lines))


@pytest.mark.parametrize("name", ["story.Table", "story.txt", "story.csv"])
def test_an_export_belongs_to_the_recording_of_its_name(tmp_path, name):
    lines = ("tmin|tier|text|tmax", "0|cs|ahoj|1", "1|cs|nazdar|2", "0|en|hello|1", "1|en|hi|2")
    table(folder_of(tmp_path, ["story.flac"]), *lines, name=name)
    with pytest.raises(UserError, match=r'"cs" \(ahoj\), "en" \(hello\)'):
        listed(tmp_path)
    kept = listed(tmp_path, tiers=["cs"]).kept
    assert [(row.audio, row.end, row.text) for row in kept] == [("story.flac", 1, "ahoj"), ("story.flac", 2, "nazdar")]


def test_an_exports_translation_tier_is_left_out(tmp_path):
    lines = ("tmin|tier|text|tmax", "0|sentence|ahoj|1", "0|translation|hello|1")
    found = listed(table(folder_of(tmp_path, ["story.wav"]), *lines, name="story.tsv"))
    assert (found.texts, found.reasons) == (["ahoj"], ["another tier"])


def test_elans_file_column_leads_to_the_recording(tmp_path):
    path = table(
        folder_of(tmp_path, ["story.mp3"]), "Begin Time - ss.msec|End Time - ss.msec|text|File", "0|1|a|story.eaf"
    )
    (row,) = listed(path).kept
    assert row.store.fetch(row.audio) == tmp_path / "story.mp3"


@pytest.mark.parametrize(
    "written",
    [
        "clips\\Été.wav",
        "corpus/clips/Été.wav",
        "Été.wav",
        "Été",
        "CLIPS/e\u0301te\u0301.WAV",
        "clips/Été.mp3",
        "C:\\Users\\x\\corpus\\clips\\Été.wav",
        "/mnt/elsewhere/clips/Été.wav",
        "file:///mnt/elsewhere/clips/%C3%89t%C3%A9.wav",
    ],
)
def test_paths_written_elsewhere_find_their_file(tmp_path, written):
    folder_of(tmp_path, {"corpus/clips/Été.wav": "", "corpus/m.tsv": f"path\ttext\n{written}\tword\n"})
    found = listed(tmp_path / "corpus")
    assert (found.kept[0].store.fetch(found.kept[0].audio), found.unread) == (tmp_path / "corpus/clips/Été.wav", {})


@pytest.mark.parametrize("prefix", ["", "/mnt/elsewhere/corpus/"])
def test_a_missing_file_is_not_replaced_by_a_namesake(tmp_path, prefix):
    folder_of(tmp_path, ["corpus/anna/1.wav", "corpus/anna/2.wav", "corpus/1.wav", "ben/1.wav"])
    lines = "".join(f"{prefix}{name}.wav\tby {name}\n" for name in ("anna/1", "anna/2", "ben/1"))
    rows = listed(write(tmp_path / "corpus/m.tsv", f"path\ttext\n{lines}")).kept
    assert [row.text for row in rows if row.store.fetch(row.audio).exists()] == ["by anna/1", "by anna/2"]


@pytest.mark.parametrize(
    ("written", "found"),
    [
        (["C:\\old\\clips\\1.wav", "D:\\new\\1.wav", "D:\\new\\2.wav"], [0]),
        (["C:\\old\\1.wav", "C:\\new\\1.wav"], []),
        (["C:\\old\\1.wav", "C:\\new\\2.wav"], [0, 1]),
    ],
)
def test_two_folders_of_another_machine_do_not_share_a_file(tmp_path, written, found):
    folder_of(tmp_path, ["clips/1.wav", "clips/2.wav"])
    path = table(tmp_path, "path|text", *(f"{name}|{text}" for name, text in zip(written, SENTENCES, strict=False)))
    assert [row.text for row in listed(path).kept] == [SENTENCES[index] for index in found]


def test_a_path_cell_of_any_length_is_only_missing_audio(tmp_path):
    write_tone(tmp_path / "a.wav")
    write(tmp_path / "manifest.tsv", f"path\ttext\na.wav\tword\n{'ж' * 200}\tb.wav\n/{'x/' * 3000}c\tdeep\n")
    assert take(tmp_path).summary["dropped"] == {"missing audio": 2}


@pytest.mark.parametrize("row", ["a.wav,Yes, it is true,", "a.wav,Yes,it is,anna", "a.wav,Yes, it is true"])
def test_a_comma_in_unquoted_text_is_a_fault_not_a_shifted_row(tmp_path, row):
    found = listed(write(tmp_path / "m.csv", f"path,text,speaker\n{row}\nb.wav,no,ben\nc.wav,maybe,\n"))
    assert (found.texts, found.reasons) == (["maybe", "no"], ["malformed row"])


@pytest.mark.parametrize(
    ("name", "content", "speaker"),
    [
        ("metadata.csv", 'u0|"I have 2 hens.|"I have two hens.\nu1|Shut the gate.|\n', None),
        ("train.txt", 'wavs/u0.wav|ann|"I have two hens.\nwavs/u1.wav|ann|Shut the gate.\n', "ann"),
        ("line_index.tsv", 'u0\t"I have two hens.\n\nu1\tShut the gate.\n', None),
        ("list.csv", '"""I have two hens.",u0.wav,1.5\nShut the gate.,u1.wav,2\n', None),
    ],
)
def test_a_table_with_no_header_is_read_by_what_it_holds(tmp_path, name, content, speaker):
    found = listed(folder_of(tmp_path, {"wavs/u0.wav": "", "wavs/u1.wav": "", name: content}))
    assert found.texts == ['"I have two hens.', "Shut the gate."]
    assert {row.speaker for row in found.kept} == {speaker}
    assert "has no header row" in found.notes


def test_a_transcript_and_a_translation_with_no_header_need_a_choice(tmp_path):
    path = table(tmp_path, "a.wav|dobrý den|good morning", "b.wav|děkuji vám|thank you")
    with pytest.raises(UserError, match=r"2 \(dobrý den\), 3 \(good morning\)"):
        listed(path)
    assert listed(path, columns={"text": "2"}).texts == ["dobrý den", "děkuji vám"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("train.tsv.gz", "path\ttext\na.wav\tword\n"), ("train.json.gz", '[{"path": "a.wav", "text": "word"}]')],
)
def test_a_gzipped_table_reads_like_the_plain_one(tmp_path, name, content):
    packed = gzip.compress(content.encode())
    (row,) = listed(folder_of(tmp_path, {name: packed})).kept
    assert (row.text, row.split) == ("word", "train")
    with pytest.raises(UserError, match="cut off"):
        listed(write(tmp_path / name, packed[:-9]))


def test_a_row_that_lost_its_times_does_not_get_the_whole_recording(tmp_path):
    found = listed(table(tmp_path, "path|text|start|end", "a.wav|one|0|1", "a.wav|two||", "b.wav|whole||"))
    assert (found.texts, found.reasons) == (["one", "whole"], ["malformed row"])


def test_rows_of_units_and_fences_and_retyped_labels_change_nothing(tmp_path):
    lines = ("path|text|speaker|lang|channel", "|||code|number", "a.wav|one|12.0|CS.|0", "b.wav|two|12|ｃｓ|1", "```")
    found = listed(table(tmp_path, *lines))
    assert [(row.speaker, row.lang, row.channel) for row in found.kept] == [("12", "cs", 0), ("12", "cs", 1)]
    assert found.reasons == ["no text"]


@pytest.mark.parametrize(("other", "split"), [("Asha", None), ("train", "valid")])
def test_a_sheet_called_dev_is_a_split_only_beside_another(tmp_path, other, split):
    sheets = {name: [["path", "text"], [f"{name}.wav", "word"]] for name in ("Dev", other)}
    assert listed(workbook(tmp_path / "m.xlsx", sheets)).kept[0].split == split


@pytest.mark.parametrize(
    ("name", "line", "speaker"),
    [
        ("story.txt", "tx|Ann|00:00:02.100|2.1|2100|00:00:03.900|3.9|3900|00:00:01.800|1.8|1800|ahoj", "Ann"),
        ("story.txt", "tx||2.1|3.9|ahoj", None),
        ("all.txt", "tx|2100|3900|1800|ahoj|story.eaf", None),
    ],
)
def test_elans_export_without_headings_is_not_taken_for_plain_text(tmp_path, name, line, speaker):
    table(folder_of(tmp_path, ["story.wav"]), line, name=name)
    assert [(row.text, row.start, row.end, row.speaker) for row in listed(tmp_path).kept] == [
        ("ahoj", 2.1, 3.9, speaker)
    ]
