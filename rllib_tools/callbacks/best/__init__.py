"""The parts of `SaveBestCheckpoint`."""
