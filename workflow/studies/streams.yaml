# MNIST as one stream. Lay it over presets/rivals.yaml. Nothing was tuned on these seeds.
run: streams
seeds: [1]
strategies: [dcm_se, dcm_js, reservoir, cndpm, lts, lgm, mergan_stream, cgkd_gan, cgkd_wae, cgkd_vae]
seeds_by_strategy: {dcm_se: [1, 2, 3], reservoir: [1, 2, 3], cndpm: [1, 2, 3]}
