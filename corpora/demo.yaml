# Ten minutes of synthetic speech in the language of `lang`, made on the spot with espeak.
# It shows that the pipeline works. For real speech, see docs/own-recordings.md and docs/public-corpus.md.
layout: demo
