"""FLEx, Toolbox, CHAT and Transcriber files give what was said, and never glosses, codes or times."""

import contextlib
from xml.etree.ElementTree import parse

import pytest

from allograph.annotation import files
from allograph.annotation.transcript import Segment, State
from allograph.cli import main
from allograph.core.errors import UserError
from allograph.corpus.layouts.loose_files import read_transcript
from allograph.decoding.lm_text import extra_text
from allograph.settings.params import Params
from tests.corpus.kit import take, write, write_scale
from tests.mutations import mutations

FLEXTEXT = """<document version="2"><interlinear-text><paragraphs><paragraph><phrases>
<phrase begin-time-offset="0" end-time-offset="2000" media-file="m" speaker="Ana">
<item type="txt" lang="qvi">the <run lang="es">boat</run> came</item><item type="txt" lang="qvi-fonipa">ðə bot</item>
<words/><item type="gls" lang="es">llegó</item></phrase>
<phrase begin-time-offset="2000" end-time-offset="4500" media-file="m" speaker="Luis"><words>
<word><item type="txt" lang="qvi">we</item><item type="gls" lang="es">1PL</item></word>
<word><item type="txt" lang="qvi">ate</item><morphemes><morph><item type="txt" lang="qvi">eat</item></morph></morphemes>
</word><word><item type="punct" lang="qvi">.</item></word></words></phrase></phrases></paragraph></paragraphs>
<media-files offset-type=""><media guid="m" location="file:///C:/Field/tape%201.wav"/></media-files>
</interlinear-text></document>"""
TOOLBOX = r"""\_sh v3.0  400  Text
\id story

\ref story.1
\ELANBegin 00:00:00.000
\ELANEnd 00:00:02.000
\ELANParticipant Ana
\tx the   boat
\mb the   boat
\ge el    barco

\tx came
\mb come -ed
\ft Llegó el
barco.

\ref story.2
\ELANBegin 2.000
\ELANEnd 4.500
\ELANParticipant Luis
\tx we
ate.
\ge 1PL comer

\ELANMediaURL file:///C:/Field/tape 1.wav
"""
CHAT = """@UTF8
@Begin
@Participants:\tANA Ana Adult, LUI Luis Adult
@Media:\ttape 1, audio
*ANA:\t<the> [!] &=laughs bo:at@q [: ship] (.) 0has came +... \x150_2000\x15
%eng:\tnot this
*LUI:\twe \x152000_3000\x15
\tate [+ bch]. \x153000_4500\x15
*ANA:\twww . \x154500_5000\x15
@End
"""
TRS = """<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE Trans SYSTEM "trans-14.dtd">
<Trans audio_filename="tape 1"><Speakers><Speaker id="a" name="Ana"/><Speaker id="b" name="Luis"/></Speakers>
<Episode><Section><Turn speaker="a b" startTime="0" endTime="4.5"><Sync time="0"/><Who nb="1"/>the boat
<Event desc="rire" type="noise"/> came<Who nb="2"/><Sync time="2"/><Who nb="1"/><Who nb="2"/>we<Comment desc="?"/>ate.
</Turn><Turn startTime="4.5" endTime="6"><Sync time="4.5"/></Turn></Section></Episode></Trans>"""
SAMPLES = {"story.flextext": FLEXTEXT, "story.txt": TOOLBOX, "story.cha": CHAT, "story.trs": TRS}
SAID = [(0, 2, "Ana", "the boat came"), (2, 4.5, "Luis", "we ate")]


def said(path):
    clips = take(path).clips
    return sorted((clip.start, clip.end, clip.speaker, clip.text.strip(" .")) for clip in clips)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_format_gives_its_speakers_words_and_times(tmp_path, name, newline):
    write_scale(tmp_path / "tape 1.wav")
    write(tmp_path / "lexicon.txt", "\\_sh v3.0 400 MDF\n\\lx boat\n\\de a ship\n\\xv the boat\n")
    path = write(tmp_path / name, SAMPLES[name].replace("\n", newline))
    assert said(tmp_path) == said(path) == SAID
    assert read_transcript(path).strip(" .") == "the boat came\nwe ate"


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    read = 0
    for content in mutations(SAMPLES[name].encode(), 100):
        with contextlib.suppress(UserError):
            read += bool(files.read(write(tmp_path / name, content)).segments)
    assert 0 < read < 100


def test_toolbox_without_times_is_no_transcript_of_a_corpus_but_can_be_aligned(tmp_path):
    write_scale(tmp_path / "story.wav")
    path = write(tmp_path / "story.txt", "\\ref 1\n\\tx the boat\n\\ft el barco\n\n\\ref 2\n\\tx came\n\\ft llegó\n")
    (row,) = take(tmp_path).dropped
    assert "Toolbox markers" in row.detail
    assert read_transcript(path) == "the boat\ncame"


def test_toolboxs_own_sound_field_gives_the_times(tmp_path):
    write_scale(tmp_path / "tape.wav")
    write(tmp_path / "a.txt", "\\ref 1\n\\wav tape.wav 1.0 2.5\n\\tx the boat\n\\ft el barco\n")
    assert said(tmp_path) == [(1, 2.5, None, "the boat")]


def test_texts_of_two_recordings_in_one_file_are_refused(tmp_path):
    text = FLEXTEXT[FLEXTEXT.index("<interlinear-text") : -len("</document>")]
    with pytest.raises(UserError, match="several recordings"):
        files.read(write(tmp_path / "a.flextext", f"<document>{text}{text.replace('tape', 'reel')}</document>"))


@pytest.mark.parametrize("name", ["old.srt", "old.txt"])
def test_subtitles_as_a_text_lose_their_numbers_and_clocks(tmp_path, name):
    cues = "1\n00:00:01,000 --> 00:00:02,000\nThe <i>boat</i>\ncame.\n\n2\n00:00:03,000 --> 00:00:04,000\nWe ate.\n"
    assert read_transcript(write(tmp_path / name, cues)) == "The boat came.\nWe ate."


@pytest.mark.parametrize(("state", "clips"), [(State.CHECKED, 2), (State.DRAFT, 0)])
def test_a_text_goes_to_flex_and_only_a_checked_one_comes_back_as_a_reference(tmp_path, state, clips):
    audio = write_scale(tmp_path / "tape 1.wav")
    drafted_by = "model" if state == State.DRAFT else None
    segments = [
        Segment(a, b, f"{text} <&>", speaker=who, state=state, drafted_by=drafted_by) for a, b, who, text in SAID
    ]
    story = files.create(tmp_path / "story.eaf", audio, segments).path
    command = ["export", str(story), "--format", "flextext", "--lang", "qvi", "--output", str(tmp_path / "flex")]
    assert main(command) == 0
    written = tmp_path / "flex/story.flextext"
    assert [child.tag for child in parse(written).find(".//phrase")] == ["item", "words"]
    assert parse(written).find(".//media").get("location") == audio.as_uri()
    assert said(written) == [(a, b, who, f"{text} <&>") for a, b, who, text in SAID][:clips]
    with pytest.raises(SystemExit, match="exists"):
        main(command)


def test_a_lexicon_gives_the_language_model_its_words_and_examples(tmp_path):
    def form(text, lang="qvi"):
        return f'<form lang="{lang}"><text>{text}</text></form>'

    entries = [
        f"<entry><lexical-unit>{form('wasi')}{form('ˈwasi', 'qvi-fonipa')}</lexical-unit><variant>{form('huasi')}"
        f"</variant><sense><definition>{form('casa', 'es')}</definition><example>{form('<span>Wasi</span>man rini.')}"
        f"<translation>{form('voy', 'es')}</translation></example></sense></entry>",
        f'<entry><lexical-unit>{form("man")}</lexical-unit><trait name="morph-type" value="suffix"/></entry>',
        f"<entry><lexical-unit>{form('ri')}</lexical-unit><citation>{form('rina')}</citation></entry>",
        f'<entry dateDeleted="2020-01-01"><lexical-unit>{form("gone")}</lexical-unit></entry>',
    ]
    path = write(tmp_path / "words.lift", f'<lift version="0.13">{"".join(entries)}</lift>')
    params = Params.model_validate({"lang": "qu", "train": {"lm_text": str(path)}})
    assert list(extra_text(params, [])) == ["wasi", "huasi", "wasiman rini", "rina"]
