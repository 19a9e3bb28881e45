"""The three places that a run is read from: our record, Tune's files, and earlier releases'."""
