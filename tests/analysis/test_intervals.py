"""Each interval against scipy, statsmodels or a direct maximum of the likelihood."""

import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.stats.proportion import confint_proportions_2indep

from benchmarks import error_rates
from rllib_tools.analysis.statistics import Estimate, TwoSamples, interquartile_interval


def flags(ones, count):
    return (np.arange(count) < ones).astype(float)


@pytest.mark.parametrize("count", [2, 5, 30])
def test_means_have_students_and_welchs_intervals(count):
    generator = np.random.default_rng(count)
    a, b, longer = (generator.lognormal(size=size) for size in (count, count, 3 * count))
    for ours, theirs in [
        (Estimate.of(a).interval, stats.ttest_1samp(a, 0).confidence_interval()),
        (TwoSamples(a, b, True).interval(0.99), stats.ttest_rel(b, a).confidence_interval(0.99)),
        (
            TwoSamples(a, longer, False).interval(),
            stats.ttest_ind(longer, a, equal_var=False).confidence_interval(),
        ),
    ]:
        assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize(("ones", "count"), [(0, 10), (9, 10), (10, 10), (81, 263)])
def test_shares_have_wilsons_and_newcombes_intervals(ones, count):
    wilson = stats.binomtest(ones, count).proportion_ci(method="wilson")
    assert Estimate.of(flags(ones, count), is_share=True).interval == pytest.approx(wilson)
    newcombe = confint_proportions_2indep(ones, count, 17, 20, method="newcomb")
    samples = TwoSamples(flags(17, 20), flags(ones, count), paired=False, is_share=True)
    assert samples.interval() == pytest.approx(newcombe)


@pytest.mark.parametrize(("gains", "losses", "count"), [(12, 2, 50), (0, 0, 50), (1, 9, 12)])
def test_paired_shares_end_where_the_score_test_rejects(gains, losses, count):
    a = np.repeat([0.0, 1, 1], [gains, losses, count - gains - losses])
    b = np.repeat([1.0, 0, 1], [gains, losses, count - gains - losses])

    def pearson(difference):
        """For a multinomial, the score statistic is Pearson's at the likeliest rates."""
        seen = np.array([gains, losses, count - gains - losses])

        def rates(loss):
            return np.array([loss + difference, loss, 1 - 2 * loss - difference])

        bounds = max(0, -difference), (1 - difference) / 2
        best = optimize.minimize_scalar(
            lambda loss: -seen @ np.log(rates(loss)), bounds=bounds, options={"xatol": 1e-10}
        )
        return stats.chisquare(seen, count * rates(best.x)).statistic

    low, high = TwoSamples(a, b, paired=True, is_share=True).interval()
    assert low < (gains - losses) / count < high
    assert [pearson(low), pearson(high)] == pytest.approx([stats.chi2.ppf(0.95, 1)] * 2, rel=1e-4)


def test_equal_values_have_no_interval():
    assert Estimate.of([500.0] * 10) == Estimate(500, None, all_equal=True)
    assert interquartile_interval([500.0] * 30 + [3.0]) is None
    a = np.random.default_rng(0).normal(size=20)
    shifted = TwoSamples(a, a + 0.1, paired=True)
    assert (shifted.interval(), shifted.all_equal, shifted.clear_sign()) == (None, True, 1)
    assert TwoSamples(np.full(9, 0.1 + 0.2), np.full(9, 0.3), paired=True).clear_sign() == 0


@pytest.mark.parametrize("paired", [True, False])
def test_the_error_rates_hold_at_ten_and_a_hundred(paired):
    for data, least in (("normal", 0.93), ("90% success", 0.9)):
        assert error_rates.coverage(data, 10, 1000) >= least
        assert error_rates.coverage_of_difference(data, 10, paired, 1000) >= least
        assert error_rates.share_failing(data, 20, paired, 1000) <= 0.035
        assert error_rates.share_passing_strict(data, 100, paired, 200) <= 0.025


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(
    ("data", "with_success"),
    [("normal", False), ("log-normal", False), ("90% success", False), ("normal", True)],
)
def test_the_default_gates_error_rates(data, with_success, paired):
    equal = error_rates.gate_outcomes(data, paired, 1000, 0, with_success)
    assert equal["not worse"] >= 0.9
    assert equal["worse"] <= 0.035
    assert error_rates.gate_outcomes(data, paired, 300, 1, with_success)["not worse"] < 0.01


@pytest.mark.parametrize("count", [5, 8, 20])
def test_the_interval_of_the_interquartile_mean_holds_it(count):
    draws = np.random.default_rng(0).normal(size=(1000, count))
    assert np.mean([error_rates.holds(interquartile_interval(each), 0) for each in draws]) > 0.91
