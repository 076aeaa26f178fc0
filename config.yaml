# The settings that people change first, at their defaults. All others follow.
# Files after --configfile are laid over this one, later ones last: sections merge, and lists replace.
# Paths are relative to the folder where the study runs.

# Results go to results/<run>. Runs share downloads and nothing else.
run: default

# Each strategy runs once with each seed.
seeds: [0]

# Built-in strategies (docs/methods.md) and names from custom_strategies.
strategies: [finetune, cl_rl_ts, experts]

# The images and the tasks.
data:
  # folder, parquet, npz, hub, or a standard set: mnist_5k, mnist, fashion_mnist, cifar10 and more (docs/data.md).
  source: mnist_5k
  # The source's files, or for hub an id such as ylecun/mnist. Without it, a standard set is downloaded.
  path: null
  # One number, or a list such as [6, 1, 1, 1, 1], whose last number repeats. The last task takes what is left.
  classes_per_task: 2
  # The classes of each task, such as [[cat, dog], [fox]]. Replaces classes_per_task and class_order.
  tasks: null
  # In pixels: a side, or such as {width: 96, height: 128}. By default 28 for the MNIST family, else 32.
  image_size: null
  # 1 for grey, 3 for colour. By default 1 for the MNIST family and 3 for the rest.
  channels: null

# Learning a task.
train:
  # Optimiser steps for each task, the same for every strategy. At most 10,000,000.
  steps: 300

# A classifier that learns task after task, from the new images and whatever the strategy replays.
classification:
  # Train it beside every strategy, and report incremental_accuracy. The strategy guided_replay implies this.
  enabled: false

# Scoring.
evaluation:
  # The split of real images that the samples are compared with. Tune on validation; report test.
  split: test

# These change the rounding, so changing one runs training again.
compute:
  # auto takes the first of cuda, mps and cpu that is there.
  device: auto


# ----- All other settings. To change one, add it to its section above -----

# # Other seeds for some strategies, such as {joint: [0, 1, 2]}.
# seeds_by_strategy: {}

# # The strategy that the report and paper/baseline.tex compare all others with. By default the first.
# baseline: null

# # Your own, such as {stored_rl: {replay: stored, refinement: direct}}. List them in strategies to run them.
# custom_strategies: {}

# # Your own methods, such as {si: {use: 'si.py:Si', strength: 0.1}}. A custom strategy lists those that it uses.
# methods: {}

# # Files of your own Snakemake rules, such as [mine.smk]. See docs/extending.md.
# rules: []

# # Further runs at other settings, such as [{values: {train.steps: [100, 800]}}]. See docs/studies.md.
# sweeps: []

# # A checkpoint of an earlier study, or its folder. Task 1 starts from it, with what its methods kept.
# start_from: null

# # The images and the tasks.
# data:
#   # Which one, of a parquet or hub data set that has several.
#   configuration: null
#   # A table of file names and classes (CSV, TSV, text, XLSX or JSON), for a folder that is not sorted by class.
#   labels: null
#   # The column of a parquet source or a label table that holds the images or their names.
#   image_column: image
#   # The column that holds the classes.
#   label_column: label
#   # Take the subfolders for the classes even where a table, or their names and depth, suggest otherwise.
#   subfolders_are_classes: false
#   # New names for the source's classes, such as {0: fox, Cat: cat}. One name is one class; null leaves it out.
#   class_names: {}
#   # Also learn pictures that are named as the masks of others, such as 1_mask.png beside 1.png.
#   learn_masks: false
#   # Go on without the files that cannot be decoded. The terminal names them all.
#   skip_unreadable: false
#   # For a picture of another shape: crop keeps its centre; pad keeps all of it, and the padding is not learned.
#   fit: crop
#   # What shows through transparency, and pads: white, black, grey or '#rrggbb'.
#   background: white
#   # What is white in grey files of over 8 bits, such as 4095 for a camera's 12. By default 65535, or 1.0.
#   white_level: null
#   # The classes to use, in order of arrival; by default all. shuffled, or several lists, give each seed its own.
#   class_order: null
#   # One data set for each task, such as [{source: mnist}, {source: svhn}]. Replaces source and tasks.
#   sequence: null
#   # For Stable Diffusion, such as {hat: a photo of a sks hat}. By default, a prompt is 'a photo of' and the class.
#   prompts: {}
#   # Train, validation and test images never overlap.
#   split:
#     # Share of each class's images kept for tuning, unless the source has its own validation set.
#     validation: 0.2
#     # Share of each class's images kept for reported scores, unless the source has its own test set.
#     test: 0.2
#     # Decides which images those are.
#     seed: 0
#   # Input past these is refused before it is decoded.
#   limits:
#     # An image with more pixels is refused.
#     max_pixels: 210000000
#     # An image with more bytes is refused.
#     max_file_bytes: 100000000
#     # A data set is refused if its resized pixels take more bytes. By default only the disk limits it.
#     max_total_bytes: null

# # The class-conditional network.
# model:
#   # Start from Stable Diffusion or a diffusers UNet2DModel: a folder, or a hub id with an optional @revision.
#   pretrained: null
#   # With Stable Diffusion, a LoRA file to go on from. See docs/text_to_image.md.
#   lora: null
#   # With Stable Diffusion, the rank of the LoRA on each attention layer. Nothing else learns. At most 1,024.
#   lora_rank: 4
#   # Learn in the latents of a diffusers AutoencoderKL: a folder, or a hub id such as stabilityai/sd-vae-ft-mse.
#   autoencoder: null
#   # velocity or clean (the image itself) on a cosine schedule, noise on a linear one, or flow (rectified flow).
#   prediction: flow
#   # Channels at each level, at most 2,048. Each level after the first halves the image's side.
#   widths: [32]
#   # Residual layers at each level. At most 32.
#   layers_per_block: 1
#   # How many of the lowest levels have self-attention.
#   attention_levels: 0
#   # Groups of each GroupNorm. Must divide every width.
#   norm_groups: 8
#   # Squares of this side are folded into channels first; 2 makes the network about four times cheaper.
#   patch_size: 2
#   # Above 0, the class joins the image as this many channels, as in the thesis. At 0 it joins the timestep. At most
#   # 1,024.
#   class_channels: 0
#   # How many learned planes show the U-Net its class's layout; 0 is none. By default 4 with one level, else 0. At most
#   # 64.
#   class_maps: null
#   # The class capacity: labels must be below it. Changing it trains everything again. At most 100,000.
#   max_classes: 100
#   # A DiT in place of the U-Net and its keys, such as {width: 64, layers: 4}. Its width is a multiple of 32.
#   transformer: null
#   # Your own network in place of the U-Net, such as {use: 'net.py:Mixer', width: 64}. See docs/extending.md.
#   backbone: null
#   # Your own schedule or target in place of prediction, such as {use: 'mine.py:Clean'}.
#   objective: null

# # How images are drawn, for replay, refinement and scoring alike.
# sampler:
#   # Denoising steps. Except with Stable Diffusion, it must divide 1000. At most 1,000.
#   steps: 8
#   # Noise added at each step: 0 is deterministic, 1 is ancestral.
#   eta: 1.0
#   # Classifier-free guidance scale. 1 is none; any other needs train.label_dropout, or Stable Diffusion.
#   guidance: 1.0
#   # 1 is DDIM. 2 is DPM-Solver++ 2M, which keeps more variety at the same cost. DDPO's own steps are of order 1. At
#   # most 2.
#   order: 2

# # Learning a task.
# train:
#   # Images in a step, replay included. At most 65,536.
#   batch_size: 32
#   # muon (with AdamW for biases, norms and the outer layers) or adamw. Muon needs far fewer steps.
#   optimizer: muon
#   # The peak rate. For adamw, 0.002 suits the default network.
#   learning_rate: 0.014
#   # After its warm-up, the rate falls linearly to zero within each task, or stays constant.
#   schedule: linear
#   # Share of the steps over which the rate rises to its peak.
#   warmup: 0.05
#   # Decoupled weight decay.
#   weight_decay: 0.0
#   # Gradients are scaled down to this norm.
#   max_grad_norm: 1.0
#   # Share of images trained without their class, which makes guidance possible. 0.1 is usual.
#   label_dropout: 0.0
#   # How training draws its noise levels. stratified spreads each batch evenly; logit_normal favours the middle.
#   noise_levels: logit_normal
#   # Mirror half of the images left to right. The network is told which, so its samples are not mirrored.
#   flip: false
#   # Move each image by up to this many pixels, or latents, each way, reflecting its edges. At most 16.
#   shift: 0
#   # A small class is drawn less often, so that a task shows each of its images about this often at most.
#   max_views: null
#   # Look at samples while training, and stop showing a class's images once they are redrawn. Lessons do so.
#   stop_at_copies: false
#   # Above 0, a task ends with the moving average of its weights at this decay, such as 0.99.
#   average: 0.0

# # Rehearsing earlier tasks.
# replay:
#   # Images of each class in a generated replay set. At most 1,000,000.
#   generated_per_class: 200
#   # For generated replay, in place of sampler.guidance. At 1 they keep the model's variety.
#   guidance: null
#   # Real images of each class that experience replay keeps.
#   stored_per_class: 200
#   # A fixed budget of real images for all classes together, in place of stored_per_class.
#   stored_total: null
#   # balanced (at random in each class), reservoir (stored_total of all), herding (typical), or 'file.py:function'.
#   stored_selection: balanced
#   # A classifier filter generates this many images for each that it keeps. At most 1,000.
#   filter_candidates: 3
#   # Share of each batch that is replay. If null, that of the old classes, which starves the newest task.
#   batch_share: 0.4

# # Matching the previous model on replayed images.
# distillation:
#   # Weight of a replayed image's loss; an image of the task has 1.
#   weight: 0.5
#   # Share of a replayed image's loss that is ordinary denoising.
#   denoise_share: 0.0
#   # Replayed images are noised to at least this level, of 1000. Below it, only real images teach.
#   lowest_timestep: 0

# # Holding the weights near those of the task before: elastic weight consolidation (EWC) and its relatives.
# ewc:
#   # Lambda of the penalty ewc.
#   diagonal_weight: 1.0
#   # Lambda of the penalty rank1_ewc.
#   rank1_weight: 3.0
#   # Lambda of the penalty mas.
#   mas_weight: 0.1
#   # Lambda of the penalty l2.
#   l2_weight: 0.001
#   # Images of each task whose gradients estimate how much each weight matters. At most 10,000,000.
#   samples: 200

# # Training a small part in place of the whole network.
# adapters:
#   # The rank of each low-rank adapter (LoRA). Every linear layer and convolution has one. At most 1,024.
#   rank: 4
#   # In place of train.learning_rate, in a task that trains such an adapter.
#   learning_rate: null
#   # Lambda of c_lora's penalty.
#   c_lora_weight: 1.0

# # A frozen network for each task.
# experts:
#   # A new expert begins as the newest or the first one, or fresh: as the pretrained network, or else at random.
#   start: newest
#   # Each weight of an expert but the first is stored in so many bits.
#   bits: 16
#   # In place of train.learning_rate, in a task that begins with a trained network.
#   learning_rate: null

# # The upper bound: all real images so far.
# joint:
#   # Train `joint` from scratch after every task. If false, only after the last.
#   every_task: true

# # Refinement by reinforcement learning.
# ddpo:
#   # importance_sampling (PPO's clipped objective) or score_function (REINFORCE, for one inner epoch only).
#   estimator: importance_sampling
#   # Rounds of sampling and learning after each task. At most 10,000,000.
#   epochs: 11
#   # Passes over each round's trajectories. At most 1,000.
#   inner_epochs: 1
#   # Batches sampled in a round. Each pass takes one optimiser step for each. At most 10,000.
#   batches_per_epoch: 4
#   # Trajectories in a batch. This bounds the network's memory. At most 65,536.
#   batch_size: 20
#   # So many trajectories share a class and their starting noise, and are compared. At 1, a class's are. At most
#   # 65,536.
#   group_size: 4
#   # AdamW's rate.
#   learning_rate: 0.0003
#   # AdamW's weight decay.
#   weight_decay: 0.0001
#   # Gradients are scaled down to this norm.
#   max_grad_norm: 1.0
#   # The sampler's eta while refining. Without noise there is no policy, so it is above 0.
#   eta: 1.0
#   # PPO's clip on the probability ratio, whose logarithm is a mean over pixels.
#   clip_ratio: 0.0004
#   # Weight of the KL divergence from the unrefined model's steps.
#   kl_weight: 0.05
#   # Advantages are clipped to plus or minus this.
#   clip_advantages: 5.0
#   # Without groups, so many rewards of each class are remembered to compare with. At most 1,000,000.
#   tracker_size: 64
#   # A class with fewer remembered rewards is standardised against all classes.
#   tracker_min_count: 8
#   # Rewards are divided by at least this, so that noise in a saturated reward is not magnified.
#   min_reward_std: 0.01

# # Refinement by advantage-weighted denoising, for a reward without a gradient.
# awm:
#   # Optimiser steps after each task. Each has new samples. At most 10,000,000.
#   steps: 50
#   # Groups of samples in a step. A group is of one class. At most 65,536.
#   groups: 10
#   # Samples in a group, whose rewards are compared with each other. At most 65,536.
#   group_size: 4
#   # Adam's rate at the first step. It falls to zero.
#   learning_rate: 0.0005
#   # Weight of the squared difference from the unrefined model's answers. Without it, a bad sample repels for ever.
#   kl_weight: 0.19
#   # Samples are noised again to at least this level, of 1000.
#   lowest_timestep: 200
#   # In place of sampler.steps, if that is more. Raise it for a model that draws badly in so few. At most 1,000.
#   sampler_steps: 4

# # Refinement by a reward's gradient through the sampler.
# backprop:
#   # Optimiser steps after each task. At most 10,000,000.
#   steps: 20
#   # Images drawn for each step, evenly from all classes. At most 65,536.
#   batch_size: 40
#   # Adam's rate at the first step. It falls to zero.
#   learning_rate: 0.0007
#   # In place of sampler.steps, if that is more. Raise it for a model that draws badly in so few. At most 1,000.
#   sampler_steps: 5

# # The fixed network in whose features the reward distribution keeps and matches each class's statistics.
# encoder:
#   # A folder with model.safetensors of timm/resnet18.a1_in1k. By default it is downloaded.
#   weights: null

# # Holding DDPO nearer to the unrefined model, in strategies that are anchored.
# anchor:
#   # In place of ddpo.kl_weight.
#   kl_weight: 0.15

# # Settings of the built-in rewards.
# rewards:
#   # The classifier's probability plus similarity to the unrefined model's images.
#   mixed:
#     # Weight of the mean cosine similarity to the references.
#     cosine_weight: 0.5
#     # Reference images of each class, generated before refinement. At most 65,536.
#     references_per_class: 32
#   # The classifier's probability plus credit for keeping the batch as varied as the unrefined model's images.
#   variety:
#     # Weight of an image's part in matching its batch to the references.
#     weight: 2.0
#     # Reference images of each class, generated before refinement. At most 65,536.
#     references_per_class: 32
#   # How much an image brings its class's samples towards the statistics of the real images.
#   distribution:
#     # So many of a class's latest samples stand for all that it draws. Older ones are of an older model. At most
#     # 65,536.
#     window: 12

# # The reward model: the thesis's MLP.
# classifier:
#   # Passes over the training images of all tasks. At most 10,000,000.
#   epochs: 10
#   # Images in a step. At most 65,536.
#   batch_size: 64
#   # Adam's rate.
#   learning_rate: 0.001
#   # Damaged copies in an extra class, as a share of the images. By default 0.1 for fashion_mnist, else 0.
#   artifact_share: null

# # What the reward model may see. By default nothing of a task that is still to come.
# protocol:
#   # The reward model learns only from a task's images and replay set. If false, from all tasks, as in the thesis.
#   leak_free: true

# # A classifier that learns task after task, from the new images and whatever the strategy replays.
# classification:
#   # Optimiser steps for each task. At most 10,000,000.
#   steps: 200
#   # Images in a step. Every class at hand is drawn equally often. At most 65,536.
#   batch_size: 64
#   # AdamW's rate. It decays linearly to zero within each task.
#   learning_rate: 0.003
#   # Added to every image in [-1, 1], to hide what tells generated from real. At 0 it learns that real means new. At
#   # most 2.
#   noise: 0.2
#   # How strongly it steers the sampler, in guided_replay.
#   guidance: 0.1
#   # Your own in place of four convolutions, such as {use: 'examples/mlp_classifier.py:mlp', hidden: 400}.
#   network: null
#   # If enabled, report frozen_accuracy too. It takes the judge's pretrained network, or else downloads ResNet-18.
#   frozen: true

# # For strategies with a memory: the tasks as one stream, with no labels and no boundaries.
# stream:
#   # Images that arrive together.
#   batch_size: 64
#   # How gradually tasks change: the standard deviation of an image's arrival, in tasks. 0 is a sharp change.
#   blur: 0.0
#   # At most this many images of each class arrive. By default all training images.
#   images_per_class: null
#   # Classes, by name, of which fewer images arrive.
#   rare_classes: null
#   # The share of a rare class's images that arrive.
#   rare_share: 0.1
#   # So many evenly spaced scorings. The optimiser starts anew after each, so this also changes the model. At most
#   # 1,000.
#   points: 4

# # What is kept of a stream.
# memory:
#   # Images in any other memory than DCM: up to 10 million, or dcm_se or dcm_js for as many as that one holds.
#   budget: dcm_se
#   # Dynamic Cluster Memory.
#   dcm:
#     # Lambda of dcm_se for 32 x 32 x 3 values; it is scaled to other sizes. If null, validation images pick it.
#     se_threshold: 2000.0
#     # Lambda of dcm_js, or null likewise. Those images are of all classes, so a picked lambda sees the future.
#     js_threshold: 40.0
#     # Pi: the most images in a cluster.
#     cluster_size: 128
#     # Rho: the most clusters.
#     max_clusters: 15
#     # A full cluster: keep_first, or drop the image nearest to (evict_nearest) or farthest from its prototype.
#     when_full: keep_first

# # Learning from a stream, and the learners other than diffusion.
# learners:
#   # Optimiser steps for each batch that arrives. By default, all generators take about equally long on a CPU.
#   steps_per_batch:
#     # Its batch size and optimiser are under train. At most 10,000.
#     diffusion: 24.0
#     # Every other generator has train.batch_size images in a step too. At most 10,000.
#     vae: 96.0
#     # A step moves both players. At most 10,000.
#     gan: 62.0
#     # A step is one of the critic's. At most 10,000.
#     wgan: 50.0
#     # The Wasserstein autoencoder. At most 10,000.
#     wae: 100.0
#     # A WGAN and its student. At most 10,000.
#     lts: 38.0
#     # A VAE and its frozen copy. At most 10,000.
#     lgm: 60.0
#     # A WGAN and its frozen generator. At most 10,000.
#     mergan_stream: 42.0
#     # Half of its time goes on showing each arriving image to every expert. At most 10,000.
#     cndpm: 32.0
#     # A WGAN and a student. At most 10,000.
#     cgkd_gan: 36.0
#     # A WAE and a student. At most 10,000.
#     cgkd_wae: 62.0
#     # A VAE and a student. At most 10,000.
#     cgkd_vae: 64.0
#     # With 10 images in a step, 6.4 steps make one pass over a batch of 64. At most 10,000.
#     classifier: 25.6
#     # The same. At most 10,000.
#     experts: 25.6
#   # Multiplies every steps_per_batch. Lower it for a long stream; a step then may serve several batches. At most 100.
#   steps_scale: 1.0
#   # Adam's rate for all learners but diffusion.
#   learning_rate: 0.002
#   # New images in a step of either classifier. As many again come from its memory. At most 65,536.
#   classifier_batch_size: 10
#   # The classifier that grows: pairs of a VAE and a classifier.
#   experts:
#     # A component is added when the squared MMD of new images to every component is above this.
#     threshold: 0.025
#     # A new component learns for this many steps before the next may be added.
#     settling_steps: 120
#     # The most components. At most 1,000.
#     max_components: 12
#   # When each baseline of DCM copies itself or grows.
#   thresholds:
#     # The frozen copy is renewed when the memory has turned over this many times.
#     lts: 4.0
#     # The same.
#     lgm: 8.0
#     # The same.
#     mergan_stream: 8.0
#     # Sets alpha: an image is new if it costs this many times the nats that the first expert's own images did.
#     cndpm: 1.25
#     # An expert is added when the memory's Fréchet distance to every frozen one is over this share of its variance.
#     cgkd_gan: 0.2
#     # The same.
#     cgkd_wae: 0.2
#     # The same.
#     cgkd_vae: 0.2
#   # Of a WGAN's critic, for each of its generator.
#   critic_steps: 5
#   # The most experts of cndpm and CGKD, and the most categories of lgm. At most 1,000.
#   max_components: 16
#   # Whether the samples of lts and CGKD come from their student VAE, and not from their generators.
#   draw_from_student: false
#   # The conditional WGAN that learns tasks.
#   mergan:
#     # Its steps for each of train.steps. The default takes about as long as the default diffusion model, on a CPU. At
#     # most 1,000.
#     steps_ratio: 2.0
#     # Lambda of mergan_aligned.
#     alignment_weight: 0.001

# # The network that scores images. No strategy sees it.
# judge:
#   # small learns from the study's images; dinov2 and resnet18 are pretrained. auto takes dinov2 for colour.
#   network: auto
#   # A local folder with the pretrained network's config.json and model.safetensors. By default it is downloaded.
#   weights: null
#   # A new model's `classify` sees pictures at this size, by default 224. 154 is twice as quick, and less accurate. At
#   # most 224.
#   classifier_side: null
#   # The small judge's optimiser steps on the training images of all tasks. At most 10,000,000.
#   steps: 1000
#   # Images in a step. At most 65,536.
#   batch_size: 64
#   # Adam's peak rate. It decays linearly to zero.
#   learning_rate: 0.002

# # Scoring.
# evaluation:
#   # Images scored for each class; fewer for a class that has fewer real images to form the floor. At most 1,000,000.
#   samples_per_class: 100
#   # At most this many held-out real images of each class are compared with them.
#   references_per_class: 1000
#   # If false, only the last model is scored, so forgetting and replay sets are not. Streams do not read it.
#   every_task: true
#   # Another number scores other samples of the same models. Sweep it to see how much of a score is chance.
#   draw: 0
#   # Optimiser steps of the classifier behind downstream_accuracy. 0 leaves that metric out. At most 10,000,000.
#   downstream_steps: 200
#   # Any of fid (Inception) and fd_dino (DINOv2-small), which are slow without a GPU, and fd_encoder.
#   extra_metrics: []
#   # Your own, such as {ink: {use: 'mine.py:ink', better: lower}}. See docs/extending.md.
#   custom_metrics: {}
#   # A local file of torch-fidelity's Inception weights. By default they are downloaded.
#   inception_weights: null
#   # A local folder that holds facebook/dinov2-small. By default it is downloaded.
#   dino_weights: null

# # These change the rounding, so changing one runs training again.
# compute:
#   # The U-Net's arithmetic. auto takes bf16 where the hardware has it.
#   precision: auto
#   # Threads for each stage. One-thread jobs side by side get the most done. At most 1,024.
#   threads: 1
#   # torch.compile for the U-Net. auto compiles on CUDA, when a stage is long enough to repay it.
#   compile: auto

# # These change no result, and rerun nothing.
# execution:
#   # How often training and refinement save the state that they resume from.
#   save_every_seconds: 30.0
#   # How often a running stage, and the study, say how far they are.
#   progress_every_seconds: 20.0
#   # How often training draws samples into logs/<job>.png, within a twentieth of its time. 0 is never.
#   preview_every_seconds: 60.0
#   # Write losses, rewards and those samples to results/<run>/tensorboard.
#   tensorboard: false
#   # Stages that may share one GPU. More finish a study sooner, but then count each other's time as their cost. At most
#   # 256.
#   jobs_per_gpu: 1
#   # On Linux, import torch once and fork each stage from that process.
#   warm_start: true


# ----- Each entry of custom_strategies -----

# # A built-in strategy whose parts are taken where none is given here.
# base: null

# # What a task learns from besides its own images: none, stored, generated, or all (from scratch).
# replay: none

# # Replayed images teach their true noise (denoise) or the previous model's answer (distil); project is A-GEM.
# replay_loss: denoise

# # filter replays the images that the reward model is surest of. With guided, the classifier steers its own.
# selection: all

# # moments keeps each class's mean and covariance, which teach coarse structure under heavy noise.
# correction: none

# # After each task: none, direct (the refined model goes on) or teacher (it only makes the replay).
# refinement: none

# # ddpo, awm, backprop, 'file.py:Class', or a name under the key methods. Any but ddpo implies direct.
# refiner: ddpo

# # What it raises: classifier, mixed, variety, distribution (backprop's default), none, or 'file.py:function'.
# reward: classifier

# # Whether DDPO is held nearer to the unrefined model, by anchor.kl_weight.
# anchored: false

# # A term added to the loss: ewc, rank1_ewc, mas, l2, or your own, such as {use: 'file.py:function', rate: 2}.
# penalty: null

# # What a task trains in place of the network that it is given: expert, per_task, merged, c_lora or whole_model.
# adapter: none

# # Your own methods, by their names under the top-level key methods. Their hooks run in this order.
# methods: []

# # Makes it learn from a stream, in place of the parts above: none, reservoir, dcm_se, dcm_js, spread or fifo.
# memory: null

# # diffusion; mergan on tasks; on a stream vae, gan, wgan, wae, classifier, experts, or a baseline such as lts.
# learner: diffusion

# # Settings for this strategy alone, such as {replay: {stored_per_class: 5}}. Not for data, judge or scoring.
# settings: {}


# ----- Each entry of evaluation.custom_metrics -----

# # 'file.py:name' or 'package.module:name'. Every other key is a keyword argument.
# use: 'mine.py:ink'

# # higher or lower.
# better: lower


# ----- Each entry of sweeps -----

# # The values of each setting, such as {ddpo.epochs: [5, 30], train.steps: [100, 800]}. All combinations run.
# values: {train.steps: [100, 400]}

# # Which of the study's strategies are swept. By default all.
# strategies: null


# ----- Each entry of data.sequence, beside the source's keys -----

# # What its classes are called: '<name>/<class>'. By default the last part of the path, or the source.
# name: null

# # The classes to use. By default all.
# classes: null
