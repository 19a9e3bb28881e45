"""The training loop that every case runs in."""

import tempfile


def train(
    config_fn, iterations, seed, restore_at=None, after_restore=None, prepare=lambda config: config
):
    """Yields (algorithm, result) for each iteration, and stops the algorithm at the end.

    After iteration `restore_at` the algorithm is saved and stopped, and a new one is built from
    the same config and restored. `after_restore(old, new)` is called before training goes on.
    `prepare` gets each seeded config and returns the one to build.
    """

    def build():
        return prepare(config_fn().debugging(seed=seed)).build_algo()

    algorithm = build()
    try:
        for iteration in range(1, iterations + 1):
            yield algorithm, algorithm.train()
            if iteration == restore_at:
                with tempfile.TemporaryDirectory() as checkpoint:
                    algorithm.save_to_path(checkpoint)
                    old, algorithm = algorithm, None
                    old.stop()
                    algorithm = build()
                    algorithm.restore_from_path(checkpoint)
                if after_restore:
                    after_restore(old, algorithm)
    finally:
        if algorithm is not None:
            algorithm.stop()
