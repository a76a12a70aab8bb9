"""The kit for reports of runs, comparisons and studies, and the report of one run."""
