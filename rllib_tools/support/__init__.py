"""Small helpers that know nothing of RLlib or episodes."""
