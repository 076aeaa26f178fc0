# Ten tasks: the digits, and then the clothes. Lay it over presets/mnist.yaml. Nothing was tuned on it.
run: ten_tasks
seeds: [1]
strategies: [generative_replay, matched_replay, joint]
evaluation: {samples_per_class: 100, references_per_class: 500, downstream_steps: 0, every_task: false}
data:
  sequence:
    - {source: mnist, classes: [0, 1]}
    - {source: mnist, classes: [2, 3]}
    - {source: mnist, classes: [4, 5]}
    - {source: mnist, classes: [6, 7]}
    - {source: mnist, classes: [8, 9]}
    - {source: fashion_mnist, classes: [0, 1]}
    - {source: fashion_mnist, classes: [2, 3]}
    - {source: fashion_mnist, classes: [4, 5]}
    - {source: fashion_mnist, classes: [6, 7]}
    - {source: fashion_mnist, classes: [8, 9]}
