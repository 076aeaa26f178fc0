# What commit 9b9ea28 offered.
strategies: [finetune, experience_replay, generative_replay, cl_rl, cl_rl_mixed, cl_rl_ts, cl_rl_ts_mixed, joint, distillation,
  distillation_ewc, distillation_rank1_ewc, filtered_replay, cl_rl_ts_kl, faithful_replay, dcm_se, dcm_se_vae, dcm_se_gan,
  dcm_js, dcm_js_vae, dcm_js_gan, reservoir, reservoir_vae, reservoir_gan, spread, spread_vae, spread_gan, no_memory, no_memory_vae,
  no_memory_gan, reservoir_classifier, mmd_experts]
stages:
  aggregate:
    flags: [--records, --metrics, --costs, --ddpo, --memories, --trials, --examples, --config, --provenance]
    settings: [study]
  check_data:
    flags: [--classes]
    settings: [tasks, shape, split, limits, reference_split]
  ddpo_refine:
    flags: [--start, --classifier, --model, --history]
    settings: [compute, seed, task, ddpo, sampler, kl_weight, reward, reward_settings]
  download:
    flags: [--folder]
    settings: [name]
  estimate_fisher:
    flags: [--model, --images, --kept, --fisher]
    settings: [compute, seed, rank1, samples]
  evaluate:
    flags: [--model, --replay, --reference, --train, --samples, --scores, --judge, --classifier, --inception, --dino]
    settings: [compute, strategy, seed, task, sampler, draw]
  evaluate_real:
    flags: [--samples, --scores, --reference, --classifiers, --confusion, --judge, --classifier, --inception, --dino, --train,
      --validation, --test]
    settings: [compute, evaluation]
  evaluate_stream:
    flags: [--model, --floor, --reference, --held-out, --stream, --truth, --timeline, --samples, --scores, --judge, --classifier,
      --inception, --dino]
    settings: [compute, strategy, seed, task, sampler, draw, stream, learner]
  fill_memory:
    flags: [--stream, --study, --match, --timeline, --trace]
    settings: [seed, batch_size, kind, budget, dcm]
  generate_replay:
    flags: [--model, --classifier, --replay]
    settings: [compute, seed, task, per_class, candidates, sampler]
  order_stream:
    flags: [--train, --stream, --truth]
    settings: [seed, stream]
  prepare_data:
    flags: [--train, --validation, --test]
    settings: [task, shape, split]
  report:
    flags: [--metrics, --report, --paper]
    settings: []
  store_moments:
    flags: [--images, --kept, --moments]
    settings: []
  store_replay:
    flags: [--images, --kept, --replay]
    settings: [seed, per_class, total, selection]
  study_memory:
    flags: [--stream, --validation, --study]
    settings: [seed, batch_size, dcm]
  train_classifier:
    flags: [--train, --replay, --model]
    settings: [compute, classifier]
  train_judge:
    flags: [--train, --model]
    settings: [compute, judge]
  train_stream:
    flags: [--stream, --timeline, --labels, --start, --model, --history]
    settings: [compute, seed, task, points, learner, steps_per_batch, batch_size, model, train, learning_rate, experts]
  train_task:
    flags: [--images, --replay, --start, --fisher, --moments, --model, --history]
    settings: [compute, seed, task, model, train, replay_share, distillation, ewc_weight, penalty]
