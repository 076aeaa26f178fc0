# The same over ten tasks. Lay it over presets/mnist.yaml, ten_tasks.yaml and equal_time.yaml.
run: equal_time_ten_tasks
seeds: [1]
