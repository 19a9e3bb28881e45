"""Notes each fault that `rllib_tools` logs and then outlives, for the fixture `no_hidden_faults`.

Python imports this at the start of every process that the tests start, since its folder is on their
PYTHONPATH. So it also covers Tune's trials, W&B's actor and scripts. A runner or a learner sends
its faults to the Algorithm's process, which logs them.
"""

import json
import logging
import os


class FaultFile(logging.Handler):
    def emit(self, record):
        text = self.format(record)
        names_exception = any(isinstance(each, BaseException) for each in record.args or ())
        if record.levelno >= logging.ERROR or names_exception or "Traceback (most recent" in text:
            with open(os.environ["TESTS_FAULT_FILE"], "a") as file:
                file.write(json.dumps(text) + "\n")


if "TESTS_FAULT_FILE" in os.environ:
    logging.getLogger("rllib_tools").addHandler(FaultFile())
