"""The `rllib-tools` command."""
