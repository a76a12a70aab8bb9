"""What the `sources` stage does before DVC deletes or skips anything."""
