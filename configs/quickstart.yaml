# Each section is a method of RLlib's AlgorithmConfig, but for watch and run. See docs/guides/train.md.
algorithm: PPO

environment:
  env: examples.rover:Rover

env_runners:
  num_env_runners: 0
  num_envs_per_env_runner: 16

training:
  lr: 6e-4
  train_batch_size_per_learner: 2048
  minibatch_size: 256
  num_epochs: 8
  lambda_: 0.95
  entropy_coeff: 0.01

rl_module:
  model_config:
    fcnet_hiddens: [64, 64]

debugging:
  seed: 1

watch:
  when: info/distance < -10  # also keeps the episodes in which it shot far past its goal

evaluation:
  evaluation_interval: 2
  evaluation_duration: 16

run:
  storage_path: runs
  stop:
    training_iteration: 20
