"""Names that a release's checkpoints or Tune experiments can hold, beside the public ones."""

import pickle

import pytest


@pytest.mark.parametrize(
    ("module", "name"),
    [
        # A callback that was attached as an instance is pickled with its settings.
        ("callbacks.base", "_NoSettings"),
        ("callbacks.log_episode_stats", "StatsSettings"),
        ("callbacks.log_per_env", "PerEnvSettings"),
        ("callbacks.log_results", "ResultsSettings"),
        ("callbacks.record_incidents", "IncidentSettings"),
        ("callbacks.save_best_checkpoint", "BestSettings"),
        ("callbacks.stop_on_episode", "EpisodeSettings"),
        ("callbacks.stop_on_non_finite", "NonFiniteSettings"),
        ("callbacks.stop_on_plateau", "PlateauSettings"),
        ("callbacks.stop_on_threshold", "ThresholdSettings"),
        ("callbacks.trace_episode", "TraceSettings"),
        ("callbacks.audit", "Audit"),
        # Tune pickles the callbacks of an experiment.
        ("integrations.feed", "FeedSettings"),
        ("support.log", "WarnOnce"),
        ("training.progress", "Progress"),
    ],
)
def test_a_pickle_finds_it(module, name):
    assert isinstance(pickle.loads(f"crllib_tools.{module}\n{name}\n.".encode()), type)
