import pytest

from rllib_tools import read_episodes
from tests.helpers import assert_all_recorded, python, shown_in, traces


@pytest.mark.slow
def test_runners_on_a_second_node(tmp_path, log):
    python("-m", "tests.setups.two_nodes", tmp_path)
    assert_all_recorded(list(read_episodes(tmp_path)), log.episodes("eval"))
    assert shown_in(traces(tmp_path)["iter_000001"], log.episodes("train")).worker == 1
