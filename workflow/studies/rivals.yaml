# The reference study on streams. Lay it over presets/rivals.yaml. Nothing was tuned on these seeds.
seeds: [1, 2, 3]
strategies:
  [dcm_se, dcm_js, reservoir, spread, reservoir_vae, reservoir_gan,
   lts, lgm, mergan_stream, cndpm, cgkd_gan, cgkd_wae, cgkd_vae,
   no_memory_vae, no_memory_wgan, no_memory_wae]
