# The thesis's regime on FashionMNIST. Lay it over presets/thesis_small.yaml.
run: thesis_small_fashion
data: {source: fashion_mnist}
