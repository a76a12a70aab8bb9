# Ten minutes of synthetic speech in the language of `lang`, made on the spot with espeak.
# It shows that the pipeline works. For real speech, see docs/corpora.md.
layout: demo
