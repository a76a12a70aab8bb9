# LibriSpeech: the 100 clean training hours of English audiobooks.
hub: openslr/librispeech_asr
revision: 71cacbfb7e2354c4226d01e70d77d5fca3d04ba1
config: clean
splits: {train: train.100, valid: validation, test: test}
columns: {audio: audio, text: text, speaker: speaker_id}
