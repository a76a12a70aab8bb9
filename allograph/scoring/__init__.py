"""Error rates, intervals and alignments."""
