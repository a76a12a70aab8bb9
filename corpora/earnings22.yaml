# Earnings-22: English earnings calls. It is published as a test set alone, so all three splits are divided from it,
# call by call, and scores cannot be compared with published ones.
hub: distil-whisper/earnings22
revision: 0a034f9ed86d33a3859d9025d3e621cf243773ab
config: chunked
splits: {test: test}
columns: {audio: audio, text: transcription, speaker: file_id}
cleanup: earnings22
