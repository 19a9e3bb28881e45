"""Episodes in trackers. `feed` decides what to send, and each tracker has an adapter."""
