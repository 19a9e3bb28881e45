# A run that dies of a rare bug in its env. See docs/guides/incidents.md.
algorithm: PPO

environment:
  env: examples.hot_rover:HotRover

env_runners:
  num_env_runners: 0
  num_envs_per_env_runner: 32

training:
  train_batch_size_per_learner: 8192
  minibatch_size: 2048
  num_epochs: 1

debugging:
  seed: 1

callbacks:
  - RecordIncidents

run:
  name: rare_crash
  storage_path: runs
  stop:
    training_iteration: 100
