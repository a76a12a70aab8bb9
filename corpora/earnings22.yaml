# Earnings-22: English earnings calls. It is published as a test set alone, so all three splits are carved out of it,
# call by call, and scores cannot be compared with published ones.
# No revision is pinned. Copy the one that download reports into `revision` to repeat a run.
hub: distil-whisper/earnings22
config: chunked
splits: {test: test}
columns: {audio: audio, text: transcription, speaker: file_id}
cleanup: earnings22
