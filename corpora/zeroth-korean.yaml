# Zeroth-Korean: 52 hours of read Korean. It has no validation split, so one is held out of train.
hub: kresnik/zeroth_korean
revision: 1fe937899f828af822293d05e086200946088bdf
splits: {train: train, test: test}
columns: {audio: audio, text: text, speaker: speaker_id}
