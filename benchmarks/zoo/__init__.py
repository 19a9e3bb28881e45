"""Real training runs, sound or with a planted fault, on which `check` is measured.

The runs train once, into the folder that RLLIB_TOOLS_ZOO names, or else into runs/zoo.
"""


def main():
    from benchmarks.zoo import scoring, training

    training.train_missing()
    for part in ("tuning", "held_out", "reseeded"):
        for form in ("watched", "plain"):
            scoring.score(part, form)
    scoring.score_advice()
