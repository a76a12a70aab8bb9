import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from allograph.core.errors import UserError
from allograph.corpus.card import Card
from allograph.corpus.tables.cells import seconds_in, time_span
from allograph.corpus.tables.formats import read_table
from tests.corpus.kit import write

CLEAN = "path\ttext\na.wav\tžluťoučký, kůň\nb.wav\tNA\nc.wav\t007\n"
ROWS = [("a.wav", "žluťoučký, kůň"), ("b.wav", "NA"), ("c.wav", "007")]


def rows(path, **card):
    records = (record for sheet in read_table(path, Card(**card)) for record in sheet.records)
    return [(record.cells.get("audio"), record.cells.get("text")) for record in records]


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        CLEAN.replace("\n", "\r\n"),
        "// Export\n" + "".join(f'{{"path": "{path}", "text": "{text}",}},\n' for path, text in ROWS),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", ";"),
        CLEAN.replace("\t", "|"),
        CLEAN.replace("\t", ","),
        "sep=;\n" + CLEAN.replace("\t", " ; "),
        "Field recordings, text and audio\t\n\t\n" + CLEAN,
        CLEAN.replace("\n", "\t\t\n\t\t\t\n\n"),
        CLEAN.replace("path\ttext", "Audio Path\t SENTENCE "),
        CLEAN.replace("b.wav", "\ufeffpath\ttext\nb.wav"),
        "\n".join(json.dumps({"audio_filepath": path, "text": text}) for path, text in ROWS),
    ],
)
def test_saved_forms_read_like_the_clean_one(tmp_path, content):
    assert rows(write(tmp_path / "m.csv", content)) == ROWS


@pytest.mark.parametrize("text_first", [False, True])
def test_a_quote_that_never_closes_costs_no_row(tmp_path, text_first):
    expected = [("a.wav", '"Who is there?'), ("b.wav", "Nobody."), ("c.wav", 'Good."'), ("d.wav", '"Go," he said')]
    lines = ["\t".join(row[::-1] if text_first else row) for row in [("path", "text"), *expected]]
    assert rows(write(tmp_path / "m.tsv", "\n".join(lines))) == expected


TEXTS = st.text(st.sampled_from("ab é字ก,;|\t\"'\n\\=#\u2028\x85"), min_size=1, max_size=12).map(
    lambda text: f"{text}z"
)


@seed(0)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.lists(TEXTS, min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.permutations(["path", "text", "note"]),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, texts, delimiter, quoting, encoding, header):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, header, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows({"path": f"{n}.wav", "text": text, "note": "x"} for n, text in enumerate(texts))
    path = write(tmp_path_factory.getbasetemp() / "property.csv", buffer.getvalue(), encoding)
    assert rows(path) == [(f"{n}.wav", text.strip()) for n, text in enumerate(texts)]


@seed(0)
@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(st.text('ab ",', max_size=6), min_size=1, max_size=6))
def test_unquoted_lines_keep_their_own_words(tmp_path_factory, texts):
    content = "path\ttext\tspeaker\n" + "".join(f"{n}.wav\t{text}\tx\n" for n, text in enumerate(texts))
    found = rows(write(tmp_path_factory.getbasetemp() / "property.tsv", content))
    assert [(path, text.replace('"', "").strip()) for path, text in found] == [
        (f"{n}.wav", text.replace('"', "").strip()) for n, text in enumerate(texts)
    ]


@seed(0)
@settings(max_examples=200, deadline=None, database=None)
@given(st.sampled_from([b"", b"path,text\n", b'{"path": "a", "text": "b"}\n', b"PK\x03\x04"]), st.binary(max_size=60))
def test_any_bytes_give_rows_or_a_message_that_names_the_file(tmp_path_factory, head, tail):
    try:
        rows(write(tmp_path_factory.getbasetemp() / "noise.csv", head + tail))
    except UserError as error:
        assert "noise.csv" in str(error)


def test_a_legacy_encoding_is_named_and_the_card_settles_it(tmp_path):
    path = write(tmp_path / "m.tsv", CLEAN, "cp1250")
    with pytest.raises(UserError, match=r"line 2.*encoding: cp1252"):
        rows(path)
    assert rows(path, encoding="cp1250") == ROWS


def test_a_workbook_is_read_as_excel_shows_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these recordings"])
    sheet = book.create_sheet("clips")
    for row in [["Summer trip"], [], ["File", "Transcript"], *ROWS[:2], [], ["c.wav", 7]]:
        sheet.append(row)
    sheet["B7"].number_format = "000"
    book.save(tmp_path / "m.xlsx")
    assert rows(tmp_path / "m.xlsx") == ROWS


def test_a_missing_column_lists_those_there_and_the_card_can_name_it(tmp_path):
    path = write(tmp_path / "m.tsv", CLEAN.replace("text", "přepis"))
    with pytest.raises(UserError, match="no text column; it has: path, přepis"):
        rows(path)
    assert rows(path, columns={"text": "přepis"}) == ROWS


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(UserError, match="line 2: longer than the limit"):
        rows(write(tmp_path / "m.tsv", "path\ttext\na.wav\t" + "a" * 1_000_001))


@pytest.mark.parametrize(
    "cell", ["1234.5", "1234,5", "１２３４．５", "1,234.5", "1.234,5", "1 234,5 s", "20:34.5", "00:20:34,500"]
)
def test_times_are_read_as_people_write_them(cell):
    assert seconds_in(cell) == 1234.5


@pytest.mark.parametrize("cell", ["-1", "soon", "inf", "1e400"])
def test_what_is_no_time_is_refused(cell):
    with pytest.raises(ValueError, match="not a time"):
        seconds_in(cell)


def test_a_duration_cuts_only_together_with_a_start():
    assert time_span({"duration": "2"}) == (None, None)
    assert time_span({"offset": "1", "duration": "2"}) == (1, 3)
    assert time_span({"start_ms": "0", "end_ms": "1500"}) == (0, 1.5)


@pytest.mark.parametrize("cells", [{"start": "n/a", "end": "2"}, {"start": "1", "end": ""}])
def test_half_a_span_is_not_stretched_to_the_recordings_edge(cells):
    with pytest.raises(ValueError, match="Give both times"):
        time_span(cells)
