"""A checkpoint of 0.1.0 can hold a learner's unsent message, pickled under this name."""


class Parcel:
    """Lets such a checkpoint load. Nothing reads it."""
