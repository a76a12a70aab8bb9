"""A research repository: making and upgrading one, guarding and fingerprinting its files, and its past runs."""
