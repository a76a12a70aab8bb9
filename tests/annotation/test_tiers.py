import pytest

from allograph.annotation import files
from allograph.annotation.document import folder_tiers
from allograph.annotation.tiers import AmbiguousTiers
from tests.annotation.kit import record
from tests.corpus.annotated import save
from tests.corpus.kit import take, write_scale

DRAFT = [(0, 1, "the bote came"), (2, 3, "we ate fich"), (4, 5, "then rain fel")]


def spoken(folder):
    return {clip.text: clip.speaker for clip in take(folder).clips}


def test_the_tiers_of_flex_need_no_question(tmp_path):
    write_scale(tmp_path / "story.wav")
    tiers = {"interlinear-text-title-es": [(0, 4, "Un cuento")]}
    for speaker, second, text in (("A", 0, "ari"), ("B", 2, "mana")):
        contents = {"segnum-en": "1", "txt-qvi": text, "txt-qvi-fonipa": "aɾi", "gls-es": "sí", "lit-en": "so it is"}
        tiers |= {f"{speaker}_phrase-{name}": [(second, second + 1, value)] for name, value in contents.items()}
        tiers[f"{speaker}_word-txt-qvi"] = [(second, second + 1, text)]
    save(tmp_path / "story.eaf", tiers)
    assert spoken(tmp_path) == {"ari": "A", "mana": "B"}


@pytest.mark.parametrize("left", [DRAFT[2:], DRAFT], ids=["moved", "copied"])
@pytest.mark.parametrize("name", ["story.eaf", "story.TextGrid"])
def test_corrections_on_tiers_named_for_speakers_are_read(tmp_path, name, left):
    write_scale(tmp_path / "story.wav")
    tiers = {"transcription": left, "Rosa": [(0, 1, "the boat came")], "ana": [(2, 3, "we ate fish")]}
    record(save(tmp_path / name, tiers | {"Spanish": [(4, 5, "luego llovió")]}), DRAFT)
    assert spoken(tmp_path) == {"the boat came": "Rosa", "we ate fish": "ana"}


def test_a_folders_tiers_are_found_or_the_choices_are_given(tmp_path):
    both = {"Kichwa": [(0, 1, "ari")], "Spanish": [(0, 1, "sí")]}
    paths = [save(tmp_path / "a.eaf", {"tx": DRAFT, "ft": DRAFT}), save(tmp_path / "b.TextGrid", both)]
    documents = list(map(files.read, paths))
    with pytest.raises(AmbiguousTiers) as raised:
        folder_tiers(documents)
    assert (raised.value.file, raised.value.choices) == (paths[1], {"Kichwa": "ari", "Spanish": "sí"})
    assert list(folder_tiers(documents, ["Kichwa"]).values()) == [["tx"], ["Kichwa"]]
