# An example for a licensed copy of Switchboard, prepared as Kaldi folders. Set `path` to your copy.
# The sph2pipe commands in wav.scp are not run: the file and the channel are taken from them.
path: ~/corpora/swbd/data
layout: kaldi
splits: {train: train_nodup, valid: train_dev, test: eval2000}
cleanup: switchboard
