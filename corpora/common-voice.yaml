# An example for a Common Voice release from the Mozilla Data Collective. Set `path` to your copy.
# `{lang}` stands for the `lang` setting.
path: ~/corpora/cv-corpus/{lang}
layout: common_voice
