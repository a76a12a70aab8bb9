# This lets `dvc metrics diff` find the study's metrics. It has no stages to run.
metrics: [metrics.json]
