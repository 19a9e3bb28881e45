import msgpack
import pytest

from tests.setups.test_object_store import store  # noqa: F401


@pytest.fixture
def saved(build, tmp_path, monkeypatch):
    """Trains for an iteration and returns the checkpoint."""
    monkeypatch.chdir(tmp_path)

    def save(config, name="checkpoint", **options):
        save.algorithm = build(config)
        save.result = save.algorithm.train()
        unpatched = vars(msgpack).copy()
        try:
            return save.algorithm.save_to_path(tmp_path / name, **options)
        finally:
            # To save as msgpack, RLlib patches that package. Ray would then garble the arrays that
            # later tests send to their runners.
            vars(msgpack).update(unpatched)

    return save
