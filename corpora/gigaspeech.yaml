# GigaSpeech: English audiobooks, podcasts and videos. The configs run from xs to xl.
# It is likely to need an access token in HF_TOKEN, after you accept its terms on the Hub.
# No revision is pinned. Copy the one that download reports into `revision` to repeat a run.
hub: speechcolab/gigaspeech
config: xs
splits: {train: train, valid: validation, test: test}
columns: {audio: audio, text: text}
cleanup: gigaspeech
