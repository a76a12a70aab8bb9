"""Tables of any kind, read into rows: CSV, TSV, JSON Lines and Excel, with or without a header."""
