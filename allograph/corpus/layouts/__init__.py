"""One reader per way of laying out a corpus."""
