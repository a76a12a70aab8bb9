"""Reading corpora, decoding audio, choosing clips and splitting them."""
