"""Compares what a module got and gave on the runner with the same steps on the learner."""

from typing import Any

import numpy as np

from rllib_tools.audit.joining import Row
from rllib_tools.audit.samples import ModuleStep

# Outputs count as equal within this share of their size, which leaves room for a GPU's rounding.
_OUTPUT_TOLERANCE = 0.02
_INPUT_TOLERANCE = 1e-4
# RLlib masks an action with a logit near the lowest float.
_MASKED = 1e6
_LOG_PROB_TOLERANCE = 0.05


def compare_policy(rows: list[Row], *, with_outputs: bool) -> dict[str, Any]:
    """The share of one module's steps whose inputs, outputs and probabilities differ."""
    found: dict[str, Any] = {"num_steps": len(rows), **_compare_inputs(rows)}
    same_weights = [
        row
        for row in rows
        if with_outputs
        and row.runner.versions[row.place] == row.chunk.version
        and row.acted.outputs is not None
        and row.learnt.outputs is not None
    ]
    if not same_weights:
        return found
    acted, learnt = (
        np.array([getattr(row, side).outputs for row in same_weights]).clip(-_MASKED, _MASKED)
        for side in ("acted", "learnt")
    )
    found["num_outputs"] = len(same_weights)
    if acted.shape == learnt.shape:
        usual = np.abs(acted[np.abs(acted) < _MASKED])
        differs = np.abs(acted - learnt) > _OUTPUT_TOLERANCE * usual.mean() + 1e-6
        found["outputs_differ"] = float(differs.any(axis=1).mean())
        found["masks_differ"] = bool(((acted == -_MASKED) != (learnt == -_MASKED)).any())
        if differs.any():
            row, column = np.argwhere(differs)[0]
            found["output"] = [int(column), float(acted[row, column]), float(learnt[row, column])]
    # Of two actions from one distribution, each is as often the likelier.
    leads = [
        row.learnt.log_prob - row.learnt.drawn_log_prob
        for row in same_weights
        if row.learnt.log_prob is not None and row.learnt.drawn_log_prob is not None
    ]
    found["num_likelier"] = sum(lead > 0 for lead in leads)
    found["num_less_likely"] = sum(lead < 0 for lead in leads)
    pairs = [
        (float(row.chunk.used_log_probs[row.t]), row.learnt.log_prob)
        for row in same_weights
        if row.chunk.used_log_probs is not None and row.learnt.log_prob is not None
    ]
    if pairs:
        gaps = np.abs(np.subtract(*np.transpose(pairs)))
        found["log_probs_differ"] = float((gaps > _LOG_PROB_TOLERANCE).mean())
        found["log_prob_gap"] = float(gaps.clip(0, 100).mean())
        found["log_probs"] = list(pairs[int(np.nan_to_num(gaps).argmax())])
    return found


def _compare_inputs(rows: list[Row]) -> dict[str, Any]:
    """Names the first input that differs. `input_gap` is in standard deviations of that input."""
    for name, example in rows[0].acted.inputs.items():
        if rows[0].learnt.inputs.get(name, np.zeros(0)).shape != example.shape:
            return {"input": name, "other_shape": True}
        acted = np.array([row.acted.inputs[name] for row in rows])
        learnt = np.array([row.learnt.inputs[name] for row in rows])
        differs = ~np.isclose(acted, learnt, _INPUT_TOLERANCE, 1e-6, equal_nan=True)
        if differs.any():
            row, column = np.argwhere(differs)[0]
            return {
                "input": f"{name}/{column}",
                "input_values": [float(acted[row, column]), float(learnt[row, column])],
                "inputs_differ": float(differs.any(axis=1).mean()),
                "input_gap": float(
                    np.abs(acted - learnt).mean() / (acted.std(axis=0).mean() + 1e-9)
                ),
            }
    return {}


def describe_steps(steps: list[ModuleStep]) -> dict[str, Any]:
    """The size of what one module got in training, and whether it gave probabilities as logits."""
    sizes: dict[str, float] = {}
    constant = []
    for name in steps[0].inputs:
        values = np.array([step.inputs[name] for step in steps], float)
        columns = [f"{name}/{column}" for column in range(values.shape[1])]
        with np.errstate(all="ignore"):
            sizes.update(zip(columns, np.sqrt((values**2).mean(axis=0)).tolist(), strict=True))
        constant += np.array(columns)[(values == values[0]).all(axis=0)].tolist()
    finite = {name: size for name, size in sizes.items() if 0 < size < np.inf}
    found: dict[str, Any] = {"num_steps": len(steps), "num_inputs": len(sizes)}
    found["num_constant"], found["constant"] = len(constant), constant[:64]
    if finite:
        found["largest"] = largest = max(finite, key=finite.__getitem__)
        found["largest_size"] = finite.pop(largest)
        found["median_size"] = float(np.median(list(finite.values()) or found["largest_size"]))
    outputs = np.array([step.outputs for step in steps if step.outputs is not None], float)
    if outputs.size and outputs.shape[1] > 1 and outputs.std(axis=0).any():
        found["gives_probabilities"] = bool(
            (outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-4)
        )
    return found
