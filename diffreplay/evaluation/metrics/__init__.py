"""The functions behind the metrics that `config/metrics.py` lists. Each takes the samples and the real images."""
