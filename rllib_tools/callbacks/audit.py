"""`Audit`, which `watch` attaches."""

from rllib_tools.audit.alarms import Alarms
from rllib_tools.audit.auditor import Auditor
from rllib_tools.callbacks.base import Callback
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun


class Audit(Callback):
    """Measures inside training for the record of `LogResults`, and logs problems as they show."""

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        run.add(Alarms(run))
        return Auditor(run)
