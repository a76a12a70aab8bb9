"""The Accelerate loop and what it needs: batches, optimisers, checkpoints and trackers."""
