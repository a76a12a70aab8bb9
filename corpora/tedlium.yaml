# An example for a local copy of TED-LIUM, whose split folders each hold stm/ and sph/. Set `path` to your copy.
path: ~/corpora/TEDLIUM_release-3/legacy
layout: stm
splits: {train: train, valid: dev, test: test}
cleanup: tedlium
