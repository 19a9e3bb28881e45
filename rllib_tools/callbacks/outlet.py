"""A checkpoint of 0.1.0 can hold what an update hook logged, pickled under this name."""


class Outlet:
    """Lets such a checkpoint load. Nothing reads it."""
