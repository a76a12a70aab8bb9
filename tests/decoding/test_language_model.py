import gzip
import itertools
import json
import math
import random
from collections import Counter

import numpy as np
import pytest

from allograph.core.errors import UserError
from allograph.corpus.clips import Clip
from allograph.decoding import beam_search, lm_text, ngram
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.lm_building import build_language_model, build_search
from allograph.decoding.lm_text import extra_text, training_sentences
from allograph.settings.params import Params

LETTERS = Alphabet.of_units("abcdefghijklmnopqrstuvwxyz ")
SENTENCES = ["the cat sat", "a cat ran", "the dog sat on a mat"]
WORD_ARPA = """
\\data\\
ngram 1=7
ngram 2=3

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-1\t</s>
-0.7\tQUICK\t-0.25
-0.8\tFOX\t-0.1
-0.8\tFIX
-1\tжук

\\2-grams:
-0.1\t<s> QUICK
-0.2\tQUICK FOX
-0.3\tFOX </s>

\\end\\
"""


def log_prob(lm, text):
    state, total = lm.start, 0.0
    for token in lm.alphabet.encode(text):
        score, state = lm.step(state, token)
        total += score
    return total + lm.end(state)


@pytest.fixture
def read(tmp_path):
    def read(content, held_out=(), name="extra.txt", **settings):
        data = content.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        references = [Clip(str(id), "test", text, native=text) for id, text in enumerate(held_out)]
        return extra_text(Params(train={"lm_text": str(tmp_path / name)}, **settings), references)

    return read


def with_extra(extra, alphabet=LETTERS, sentences=SENTENCES):
    return build_language_model(alphabet, list, sentences, 4, extra)


@pytest.mark.parametrize("most", [12, 10**6])
@pytest.mark.parametrize("order", [1, 2, 4])
def test_probabilities_sum_to_one_in_seen_and_unseen_contexts_even_when_pruned(order, most, monkeypatch, read):
    monkeypatch.setattr(ngram, "MOST_NGRAMS", most)
    monkeypatch.setattr(ngram, "BLOCK_BITS", 4)
    for extra in None, read("the fox ran on\nthe rat sat on the cat\n"):
        lm = build_language_model(LETTERS, list, [*SENTENCES, *SENTENCES[:2]], order, extra)
        assert all(len(level.keys) <= most + 1 for level in lm.parts[0].ngrams.levels[1:])
        state = lm.start
        for token in LETTERS.encode("the cat zq sat"):
            following = sum(math.exp(lm.step(state, other)[0]) for other in range(len(LETTERS.tokens)))
            assert following + math.exp(lm.end(state)) == pytest.approx(1, abs=1e-5)
            state = lm.step(state, token)[1]


def test_format_1_opens_as_the_model_of_the_same_sentences(tmp_path, monkeypatch):
    monkeypatch.setattr(ngram, "BLOCK_BITS", 3)
    padded = [[-1, -1, -1, *LETTERS.encode(sentence), -1] for sentence in SENTENCES]
    counts = Counter(tuple(ids[at : at + 4]) for ids in padded for at in range(len(ids) - 3))
    saved = {"format": 1, "tokens": LETTERS.tokens, "order": 4, "weight": 0.4, "bonus": 0.25, "beams": 16}
    (tmp_path / "lm.json").write_text(json.dumps(saved | {"counts": [[*gram, n] for gram, n in counts.items()]}))
    opened = BeamSearch.load(tmp_path / "lm.json", LETTERS)
    assert opened.space_cost == 0
    # As the release that wrote format 1 scored them.
    for text, released in ("the cat sat on", -10.42815), ("a zoo", -16.43480):
        assert log_prob(opened.lm, text) == pytest.approx(released, abs=1e-4)
        assert log_prob(with_extra(None), text) == pytest.approx(released, abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_a_wide_beam_finds_what_trying_every_alignment_finds(seed, monkeypatch):
    monkeypatch.setattr(beam_search, "BEAM_MARGIN", math.inf)
    alphabet = Alphabet(("_", "a", "b"), 0, "|")
    lm = build_language_model(alphabet, list, ["abb", "ba"], 3)
    probabilities = np.random.default_rng(seed).dirichlet([2, 2, 2], 6)
    texts = Counter()
    for path in itertools.product(range(3), repeat=6):
        texts[alphabet.decode(path)] += probabilities[range(6), path].prod()
    best = max(texts, key=lambda text: math.log(texts[text]) + 0.7 * log_prob(lm, text) + 0.4 * len(text))
    assert BeamSearch(alphabet, lm, 0.7, 0.4, 500).best_text(np.log(probabilities)) == best


@pytest.mark.parametrize(("weight", "bonus"), [(1000.0, -1000.0), (0.0, 1000.0)])
def test_extreme_weights_and_no_frames_still_give_a_text(weight, bonus):
    search = BeamSearch(LETTERS, with_extra(None), weight, bonus, 4)
    certain = np.log(np.eye(len(LETTERS.tokens)) + 1e-9)
    assert search.best_text(certain[LETTERS.encode("zq" * 20)]) == "zq" * 20
    assert search.best_text(certain[:0]) == ""


@pytest.mark.parametrize("inside", [0, 10**6])
def test_a_saved_model_scores_the_same_and_opens_only_for_its_own_alphabet(inside, read, tmp_path, monkeypatch):
    monkeypatch.setattr(beam_search, "MOST_BYTES_INSIDE", inside)
    search = BeamSearch(LETTERS, with_extra(read(WORD_ARPA)), 0.3, 1.0, 8, space_cost=0.5)
    search.save(tmp_path / "lm.json")
    opened = BeamSearch.load(tmp_path / "lm.json", LETTERS)
    assert (opened.weight, opened.bonus, opened.beams, opened.space_cost) == (0.3, 1.0, 8, 0.5)
    assert log_prob(opened.lm, "quick cat") == log_prob(search.lm, "quick cat")
    with pytest.raises(UserError, match="not this model's language model"):
        BeamSearch.load(tmp_path / "lm.json", Alphabet.of_units("ab"))
    if not inside:
        (tmp_path / "lm.safetensors").unlink()
        with pytest.raises(UserError, match=r"lm\.safetensors is missing"):
            BeamSearch.load(tmp_path / "lm.json", LETTERS)


@pytest.mark.parametrize("content", ["Zebra\nquokka\nvixen\n", "zebra\t12\nquokka\t7\nvixen\t1\n"])
def test_a_word_list_helps_its_words_anywhere_and_costs_others_little(content, read):
    alone, helped = with_extra(None), with_extra(read(content))
    assert log_prob(helped, "the quokka sat") > log_prob(alone, "the quokka sat") + 10
    for unlisted in "the cat sat", "a yak ran":
        assert log_prob(helped, unlisted) > log_prob(alone, unlisted) - 3 * math.log(2) - 0.1


def test_the_transcripts_words_favour_whole_known_words_and_allow_others():
    units, both = (build_language_model(LETTERS, list, SENTENCES, 2, words=words) for words in (False, True))
    gain = {text: log_prob(both, text) - log_prob(units, text) for text in ("the dog ran", "thed og ran", "zq")}
    assert gain["the dog ran"] > max(0, gain["thed og ran"])
    assert gain["zq"] >= math.log(1 / 3)
    assert math.isfinite(log_prob(build_language_model(LETTERS, list, [], 2, words=True), "no text"))


@pytest.mark.parametrize("name", ["words.arpa", "words.arpa.gz"])
def test_an_arpa_file_of_words_is_used_with_its_back_off_and_leaves_the_vocabulary_open(name, read, capsys):
    lm = with_extra(read(WORD_ARPA, name=name))
    assert "cannot be checked for held-out sentences" in capsys.readouterr().err
    halves = 2 * math.log(0.5)
    assert log_prob(lm, "quick fox") == pytest.approx(halves + math.log(10) * (-0.1 - 0.2 - 0.3), abs=0.15)
    assert log_prob(lm, "quick fix") == pytest.approx(halves + math.log(10) * (-0.1 - 0.25 - 0.8 - 1), abs=0.15)
    assert log_prob(lm, "the cat sat") == pytest.approx(log_prob(with_extra(None), "the cat sat") - 2.08, abs=0.05)


def test_an_arpa_file_of_characters_is_used_as_it_stands(read):
    content = WORD_ARPA.replace("QUICK", "q").replace("FOX", "<space>").replace("FIX", "x").replace("жук", "ж")
    part = with_extra(read(content)).parts[1]
    first, context = part.ngrams.step(part.ngrams.start, *LETTERS.encode("q"))
    assert part.kind == "units"
    assert first + part.ngrams.step(context, *LETTERS.encode(" "))[0] == pytest.approx(-0.3 * math.log(10))


def test_an_arpa_file_of_words_helps_a_script_without_spaces(read):
    alphabet = Alphabet.of_units("我们喜欢音乐饮料")
    content = WORD_ARPA.replace("QUICK", "喜欢").replace("FOX", "音乐").replace("FIX", "饮料").replace("жук", "朋友")
    lm = with_extra(read(content, lang="zh"), alphabet, ["我们"])
    assert log_prob(lm, "我们喜欢音乐") > log_prob(lm, "我们喜音欢乐") + 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WORD_ARPA[: WORD_ARPA.index("-0.3")], "cut off: it has 2 of its 3 2-grams"),
        (WORD_ARPA.replace("QUICK FOX", "QUICK HEN"), "line 17: expected"),
        (WORD_ARPA.replace("2=3", "2=900000000"), "Prune it"),
        ("mmap lm http://kheafield.com/code format version 5\n", "binary form"),
    ],
)
def test_a_faulty_arpa_file_is_refused_before_training(content, message, read):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_mutated_arpa_file_gives_a_model_or_a_message(read):
    rng, opened = random.Random(0), 0
    for _ in range(60):
        pieces = WORD_ARPA.replace("\n", "\t\n\t").split("\t")
        pieces[rng.randrange(len(pieces))] = rng.choice(["", "nan", "inf", "1e99", "<s>", "\n", "\\", "FOX", "-0"])
        try:
            lm = with_extra(read("\t".join(pieces)))
        except UserError:
            continue
        opened += 1
        assert math.isfinite(log_prob(lm, "quick fox sat"))
    assert 0 < opened < 60


def test_lines_that_are_or_hold_a_held_out_sentence_are_left_out_and_counted(read, monkeypatch, capsys):
    monkeypatch.setattr(lm_text, "_BLOCK", 16)
    lines = [
        "# note",
        "No, the ferry leaves at noon.",
        "NO!",
        "",
        "I know. The ferry leaves at",
        "dawn on most days, he",
    ]
    lines += ["said.", "Théferry", "The ferry leaves at dawn on most days"]
    extra = read("\n".join(lines), ["the ferry leaves at dawn on most days", "no", "long " * 10**4])
    assert list(extra) == ["no the ferry leaves at noon", "said", "théferry"]
    assert extra.left_out == [3, 5, 6, 9]
    assert "left out 4 of 7 lines" in capsys.readouterr().err


def test_extra_text_is_normalised_and_converted_as_the_corpus_is(read):
    assert list(read("New York, now\n", text={"replace": {"new york": "nyc"}})) == ["nyc now"]
    assert list(read("한, 글\n", lang="ko", script="jamo")) == ["\u1112\u1161\u11ab \u1100\u1173\u11af"]


def test_a_missing_file_is_named_by_its_setting():
    with pytest.raises(UserError, match=r"train\.lm_text is nowhere\.txt"):
        extra_text(Params(train={"lm_text": "nowhere.txt"}), [])
    assert extra_text(Params(), []) is None


def test_each_language_learns_from_its_own_transcripts_and_none_that_is_held_out(tmp_path):
    rows = [("train", "yes", None), ("train", "no", None), ("test_far", "no", None), ("train", "ano", "cs")]
    rows += [("unlabelled", "guess", None), ("train", "well", "en")]
    references = [
        Clip(str(id), split, text, native=text, reference=text, lang=lang or "en")
        for id, (split, text, lang) in enumerate(rows)
    ]
    assert training_sentences(references, "en") == ["yes", "well"]
    assert training_sentences(references, "cs") == ["ano"]
    build_search(LETTERS, list, references, "en").save(tmp_path / "lm.json")
    search = BeamSearch.load(tmp_path / "lm.json", LETTERS)
    either = np.eye(len(LETTERS.tokens))[[LETTERS.encode("yes"), LETTERS.encode("ano")]].mean(0)
    assert [search.best_text(np.log(either + 1e-9), lang) for lang in (None, "en", "cs")] == ["yes", "yes", "ano"]


def test_an_unseen_word_is_judged_by_the_distinct_words_and_not_by_the_frequent_ones():
    sentences = ["ab"] * 50 + ["acd", "ace", "acf", "acg"]
    units, both = (build_language_model(LETTERS, list, sentences, 1, words=words) for words in (False, True))
    assert log_prob(units, "bb") > log_prob(units, "cc")
    assert log_prob(both, "cc") - log_prob(both, "bb") > log_prob(units, "cc") - log_prob(units, "bb") + 2


def test_a_doubtful_space_is_left_out_at_its_cost():
    frames = np.eye(len(LETTERS.tokens))[LETTERS.encode("a b")]
    frames[1] *= 0.6
    frames[1, LETTERS.blank] = 0.4
    searches = (BeamSearch(LETTERS, with_extra(None), 0, 0, 4, space_cost=cost) for cost in (0, 0.75))
    assert [search.best_text(np.log(frames + 1e-9)) for search in searches] == ["a b", "ab"]
