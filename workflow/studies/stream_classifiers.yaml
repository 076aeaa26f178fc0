# The two classifiers that learn from a stream. Lay it over presets/stream.yaml.
run: stream_classifiers
seeds: [1, 2, 3]
strategies: [reservoir_classifier, mmd_experts]
