import pytest

from allograph.core.errors import UserError
from allograph.core.storage import read_json
from allograph.corpus.clips import Clip, open_clips, write_clips
from allograph.settings.params import Params
from allograph.settings.run import Paths, Run
from allograph.text.vocabulary import Vocabulary
from stages import convert, vocab


def run_both(folder, rows, **params):
    paths = Paths.under(folder)
    write_clips(
        paths.corpus, [Clip(str(n), split, text, None, 2.0, digest="d") for n, (split, text) in enumerate(rows)]
    )
    run = Run(Params.model_validate(params), paths)
    convert.main(run)
    vocab.main(run)
    return paths


def test_convert_keeps_the_native_text_and_reports_what_it_left(tmp_path, capsys):
    paths = run_both(tmp_path, [("train", "Кара, TV!"), ("test", "х")], lang="tt", script="latin", text={"remove": "х"})
    assert [(clip.text, clip.native, clip.reference) for clip in open_clips(paths)] == [
        ("Кара, TV!", "кара tv", "qara tv"),
        ("х", "", ""),
    ]
    summary = read_json(paths.text / "summary.json", version=1)
    assert summary["unconverted"] == {"t": 1, "v": 1}
    assert "33.3%" in summary["notes"][0]
    assert "empty reference: test (1)" in summary["notes"][1]
    assert "t (1), v (1)" in capsys.readouterr().err


def test_units_and_measures_come_from_train_alone(tmp_path):
    rows = [("train", "cha ab"), ("train", "a chx a"), ("valid", "az"), ("test", "b ch"), ("test_other", "a")]
    paths = run_both(tmp_path, rows, vocab={"multigraphs": ["ch"], "min_count": 2})
    assert Vocabulary.load(paths.vocab).units == [" ", "a", "ch"]
    assert read_json(paths.vocab / "stats.json", version=1) == {
        "graphemes": 4,
        "entropy_bits": 1.75,
        "graphemes_per_second": 2.0,
        "units": 3,
        "unseen": {"test": {"b": 1}, "test_other": {}, "valid": {"z": 1}},
        "rare": {"ch": 2, "b": 1, "x": 1},
    }


@pytest.mark.parametrize(("text", "count", "message"), [("?", 1, "no text"), ("a b c", 2, "min_count is 2")])
def test_an_empty_vocabulary_is_an_error(tmp_path, text, count, message):
    with pytest.raises(UserError, match=message):
        run_both(tmp_path, [("train", text), ("test", "a")], vocab={"min_count": count})


def test_each_row_is_written_in_its_own_language_and_unlabelled_ones_are_passed_over(tmp_path, capsys):
    paths = Paths.under(tmp_path)
    rows = [("train", "한", "ko"), ("train", "KIZ", "tr"), ("test", "KIZ", "en"), ("unlabelled", "", "ko")]
    write_clips(
        paths.corpus,
        [Clip(str(n), s, text, None, 2.0, digest="d", lang=lang) for n, (s, text, lang) in enumerate(rows)],
    )
    run = Run(Params(lang="ko", script="jamo"), paths)
    convert.main(run)
    vocab.main(run)
    written = [(clip.reference, clip.lang) for clip in open_clips(paths)]
    assert written == [("\u1112\u1161\u11ab", "ko"), ("kız", "tr"), ("kiz", "en"), ("", "ko")]
    assert read_json(paths.vocab / "stats.json")["unseen"] == {"test": {"i": 1}}
    printed = capsys.readouterr().err
    assert "jamo does not apply to en, tr" in printed and "empty reference" not in printed


def test_convert_stops_at_signs_that_look_like_letters_until_the_user_has_chosen(tmp_path):
    rows = [("train", "ka:ta !xoo"), ("test", "!a ta:ka")]
    with pytest.raises(UserError, match=r"""add -S 'text\.keep=":!"'"""):
        run_both(tmp_path, rows, lang="nmn")
    for text, expected in [({"keep": ":!"}, "ka:ta !xoo"), ({"replace": {":": " ", "!": " "}}, "ka ta xoo")]:
        assert open_clips(run_both(tmp_path, rows, lang="nmn", text=text))[0].reference == expected


def test_an_english_possessive_is_no_letter(tmp_path):
    assert run_both(tmp_path, [("train", "the boys' and girls' school"), ("test", "a")], lang="en")


def test_subwords_are_fitted_on_train_alone_and_leave_the_measures_to_the_letters(tmp_path):
    rows = [("train", "chaka chaka ab"), ("train", "kach kach"), ("test", "ba ba ba ba")]
    letters = run_both(tmp_path / "letters", rows, vocab={"multigraphs": ["ch"]})
    paths = run_both(tmp_path / "subwords", rows, vocab={"multigraphs": ["ch"], "subwords": 50})
    vocabulary = Vocabulary.load(paths.vocab)
    assert vocabulary.segment("chaka kach ba") == ["chaka", " ", "kach", " ", "b", "a"]
    assert {*Vocabulary.load(letters.vocab).units, "chaka", "kach"} == set(vocabulary.units)
    assert read_json(paths.vocab / "stats.json") == read_json(letters.vocab / "stats.json") | {"units": 7}
    assert len(Vocabulary.load(run_both(tmp_path / "few", rows, vocab={"subwords": 7}).vocab)) == 7
    with pytest.raises(UserError, match="the letters alone are 6"):
        run_both(tmp_path / "too few", rows, vocab={"subwords": 5})
