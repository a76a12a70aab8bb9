"""What every other package stands on: errors, the console, files and the cache."""
