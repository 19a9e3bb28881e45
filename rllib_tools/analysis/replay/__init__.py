"""Plays recorded episodes again on their env, and films them."""
