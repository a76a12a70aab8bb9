import pytest

from allograph.core.errors import UserError
from allograph.corpus.card import read_card
from allograph.corpus.layouts.kaldi import file_and_channel
from tests.corpus.kit import CARDS, pitch, take, texts, write, write_scale, write_tone, write_two_channels


def heard(path, out):
    return {clip.text: pitch(clip.waveform()) for clip in take(path, out).clips}


@pytest.mark.parametrize(
    ("sample", "layout", "clips", "seconds"),
    [
        ("commonvoice-8col", "common_voice", 8, 48.0),
        ("commonvoice-10col", "common_voice", 6, 22.4),
        ("commonvoice-13col", "common_voice", 8, 36.2),
        ("elan-aesop", "elan", 16, 83.7),
        ("elan-killkan", "elan", 6, 31.1),
        ("kaldi-wenet", "kaldi", 2, 13.0),
        ("librispeech", "librispeech", 4, 27.2),
        ("nemo-manifest", "manifest", 4, 22.3),
        ("textgrid", "textgrid", 8, 49.6),
        ("textgrid/michaelandsickmichael_short_tg.TextGrid", "textgrid", 7, 44.7),
    ],
)
def test_real_samples_need_no_card(speech, sample, layout, clips, seconds):
    corpus = take(speech.parent / "layouts" / sample)
    assert (corpus.summary["layout"], len(corpus.clips), corpus.refusal) == (layout, clips, None)
    assert sum(clip.seconds for clip in corpus.clips) == pytest.approx(seconds, abs=0.1)


def test_real_commands_that_make_audio_are_refused(speech):
    assert take(speech.parent / "layouts/kaldi-piped").summary["dropped"] == {"command in wav.scp": 38}


@pytest.mark.parametrize("card", sorted(CARDS.glob("*.yaml")), ids=lambda card: card.name)
def test_shipped_cards_name_a_source(card):
    assert read_card(card).hub or read_card(card).layout


def release(folder, **tables):
    for table, sentences in tables.items():
        lines = "".join(f"c{n}\t{n}.mp3\t{text}\t2\n" for n, text in sentences.items())
        write(folder / f"{table}.tsv", f"client_id\tpath\tsentence\tup_votes\n{lines}")
        for n in sentences:
            write_tone(folder / f"clips/{n}.mp3", format="WAV")


def test_common_voice_is_read_for_the_language_with_quoting_off(tmp_path):
    release(tmp_path / "sv-SE", train={1: '"open', 2: '"a ""b"""'}, dev={3: "c"}, test={4: "d"}, invalidated={5: "no"})
    release(tmp_path / "de", train={1: "nein"})
    assert texts(take(tmp_path, lang="sv")) == ['"open', 'a "b"', "c", "d"]
    with pytest.raises(UserError, match="de, sv-SE"):
        take(tmp_path, lang="fr")
    with pytest.raises(UserError, match="rejected"):
        take(tmp_path / "sv-SE/invalidated.tsv")


@pytest.mark.parametrize(("lang", "noted"), [("en", True), ("sv", False), ("swe", False)])
def test_a_release_in_another_language_than_lang_is_pointed_out(tmp_path, lang, noted):
    write(tmp_path / "train.tsv", "client_id\tpath\tsentence\tlocale\r\nc\t1.mp3\thej\tsv-SE\r\n")
    write_tone(tmp_path / "clips/1.mp3", format="WAV")
    assert any("You may want lang=sv-SE." in note for note in take(tmp_path, lang=lang).summary["notes"]) == noted


def test_common_voice_without_a_training_table_keeps_its_test_clips_out_of_train(tmp_path):
    release(
        tmp_path, train={}, test={1: "a"}, validated={1: "a", 2: "b", 3: "c"}, invalidated={4: "no"}, other={5: "no"}
    )
    corpus = take(tmp_path)
    assert (texts(corpus), texts(corpus, "test")) == (["a", "b", "c"], ["a"])


def test_spontaneous_speech_keeps_its_splits_and_leaves_out_what_is_not_validated(tmp_path):
    rows = [("one", 1, "train"), ('"two', 1, "dev"), ("three", 2, "test"), ("no", 0, "unassigned"), ("nor", 0, "")]
    lines = "".join(
        f"c\t{n}.mp3\tWhy?\t{text}\t{votes}\tUkrainian\t{split}\n" for n, (text, votes, split) in enumerate(rows)
    )
    for lang in ("uk", "aln"):
        header = "client_id\taudio_file\tprompt\ttranscription\tvotes\tlanguage\tsplit\n"
        write(tmp_path / f"sps-{lang}/ss-corpus-{lang}.tsv", header + lines)
        write(tmp_path / f"sps-{lang}/ss-reported-audios-{lang}.tsv", "client_id\taudio_file\treason\n")
    for n in range(3):
        write_tone(tmp_path / f"sps-uk/audios/{n}.mp3", format="WAV")
    corpus = take(tmp_path, lang="uk")
    assert [(clip.split, clip.text) for clip in corpus.clips] == [
        ("train", "one"),
        ("valid", '"two'),
        ("test", "three"),
    ]
    assert corpus.summary["dropped"] == {"not validated": 2}


def test_a_zeroth_tree_gives_its_splits_and_speakers(tmp_path):
    for part, speaker in (("train_data_01", "106"), ("test_data_01", "104")):
        write_tone(tmp_path / f"{part}/003/{speaker}/{speaker}_003_0001.flac")
        write(tmp_path / f"{part}/003/{speaker}/{speaker}_003.trans.txt", f"{speaker}_003_0001 말 {speaker}\n")
    assert [(clip.split, clip.speaker) for clip in take(tmp_path).clips] == [("train", "106"), ("test", "104")]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/opt/kaldi/tools/sph2pipe -f wav -p -c 2 /x/a.sph |", ("/x/a.sph", 1)),
        ("sph2pipe -f wav -p -c 1 a.sph | sox -t wav - -r 16000 -t wav - |", ("a.sph", 0)),
        ("flac -c -d -s a.flac |", ("a.flac", None)),
        ("flac -cds 'my file.flac'|", ("my file.flac", None)),
        ("sox a.mp3 -t wav -r 16k -b 16 -e signed -c 1 - |", ("a.mp3", None)),
        ("sox -t wav a.wav -t wav - remix 2 |", ("a.wav", 1)),
        ("ffmpeg -i a.mp4 -f wav -ar 16000 -ab 16 -ac 1 - 2>/dev/null |", ("a.mp4", None)),
        ("ffmpeg -threads 1 -i a.wav -ar 16000 -map_channel 0.0.1 -f wav -threads 1 pipe:1 |", ("a.wav", 1)),
        ('ffmpeg -nostdin -i a.wav -af "pan=mono|c0=c1" -f wav - |', ("a.wav", 1)),
    ],
)
def test_usual_commands_give_their_file_and_channel(command, expected):
    assert file_and_channel(command) == expected


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 1.1 |",
        "sox a.wav -t wav - trim 1 2 |",
        "sox a.wav b.wav -t wav - |",
        "sox -m a.wav b.wav -t wav - |",
        "sph2pipe -t 1:2 a.sph |",
        "flac -cds --skip=100 a.flac |",
        "ffmpeg -ss 3 -i a.wav -f wav - |",
        "ffmpeg -i a.wav -af atempo=2 -f wav - |",
        "cat a.wav | wav-reverberate - - |",
        "cat $DATA/a.wav |",
        "cat 'a.wav |",
        "|",
    ],
)
def test_commands_that_change_the_audio_are_refused(command):
    with pytest.raises(ValueError, match=r"\w"):
        file_and_channel(command)


def test_kaldi_segments_come_from_their_channel_and_no_command_is_run(tmp_path):
    write_two_channels(tmp_path / "call.sph", format="NIST")
    folder = tmp_path / "data"
    commands = f"A sph2pipe -f wav -c 1 call.sph |\nB sph2pipe -f wav -c 2 call.sph |\nC touch {tmp_path}/ran |\n"
    write(folder / "wav.scp", commands)
    write(folder / "segments", "a A 0 1\nb B 0.5 -1\nc C 0 1\nd A 1 2\n")
    write(folder / "text", "a first\nb second\nc third\ne orphan\n")
    write(folder / "utt2spk", "a anna\nb ben\n")
    assert heard(folder, tmp_path / "out") == {"first": 300, "second": 700}
    corpus = take(folder)
    assert {clip.id: clip.speaker for clip in corpus.clips} == {"a": "anna", "b": "ben"}
    assert corpus.summary["dropped"] == {"command in wav.scp": 1, "missing audio": 1, "no text": 1}
    assert not (tmp_path / "ran").exists()


def test_stm_finds_its_recordings_and_leaves_out_labels_and_gaps(tmp_path):
    write_scale(tmp_path / "sph/talk.wav")
    lines = [
        ";; comment",
        "talk 1 anna 0 1 <o,f0,female> it 's <unk> late",
        "talk 1 inter_segment_gap 1 2 <o,,unknown> ignore_time_segment_in_scoring",
        "talk A anna 2 3 no label",
    ]
    write(tmp_path / "stm/talk.stm", "\n".join(lines))
    assert heard(tmp_path, tmp_path / "out") == {"it's late": 200, "no label": 400}


def test_text_files_pair_with_their_recordings(tmp_path):
    for name in ("anna/1.wav", "anna/1.flac", "ben/1.wav", "ben/2.wav"):
        write_tone(tmp_path / name)
    write(tmp_path / "anna/1.txt", "two\r\nlines\r\n", "utf-16")
    write(tmp_path / "ben/1.wav.txt", "other")
    write(tmp_path / "ben/3.txt", "lost")
    write(tmp_path / "ben/._1.wav", "not audio")
    write(tmp_path / "ben/README.txt", "About")
    corpus = take(tmp_path)
    assert {clip.text: clip.speaker for clip in corpus.clips} == {"two lines": "anna", "other": "ben"}
    assert corpus.summary["dropped"] == {"missing audio": 1, "no text": 1}


def test_an_audiofolder_takes_its_splits_from_its_folders(tmp_path):
    for split in ("train", "validation", "test"):
        write_tone(tmp_path / f"data/{split}/a.wav")
        write(tmp_path / f"data/{split}/metadata.csv", f"file_name,transcription\na.wav,{split}\n")
    assert [(c.split, c.text) for c in take(tmp_path).clips] == [("train",) * 2, ("valid", "validation"), ("test",) * 2]


def test_several_unnamed_manifests_are_listed(tmp_path):
    for name in ("old", "new"):
        write(tmp_path / f"{name}.csv", "path,text\na.wav,a\n")
    with pytest.raises(UserError, match=r"new\.csv, old\.csv"):
        take(tmp_path)


def test_audio_alone_says_how_to_go_on(tmp_path):
    write_tone(tmp_path / "a.wav")
    with pytest.raises(UserError, match="transcripts: false"):
        take(tmp_path)
