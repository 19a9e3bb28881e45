"""The main paths through the page, in Firefox."""

# ruff: noqa: F401
import shutil

import pytest

from tests.viewer.browser import firefox
from tests.viewer.test_episode import (
    test_episodes_on_top_keep_their_colours,
    test_text_stays_text,
    test_the_arrow_keys_work_after_play,
    test_the_cursor_the_zoom_and_the_address,
    test_typing_counts_once_and_a_double_click_leaves_the_pin,
    test_what_is_drawn,
)
from tests.viewer.test_findings import (
    test_a_finding_leads_to_its_figure_on_the_axis_of_the_evaluations,
)
from tests.viewer.test_following import (
    test_it_follows_a_run_from_before_its_first_episode,
    test_new_evaluations_renew_the_dip_and_keep_the_scroll_and_the_focus,
)
from tests.viewer.test_pictures import test_image_observations_as_recorded
from tests.viewer.test_runs import (
    test_a_change_leads_to_its_step,
    test_all_parts_go_by_the_metric_that_is_charted,
    test_from_a_point_to_its_episode,
)
from tests.viewer.test_table import (
    test_escape_clears_a_condition_and_a_search_takes_what_is_shown,
    test_the_table_sorts_searches_and_filters,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("geckodriver"):
        pytest.skip("needs firefox and geckodriver, which `make test-all` installs")
    with firefox() as running:
        yield running
