"""Holds a multi-agent episode against RLlib's rules, by giving it to RLlib's own episode."""

from typing import Any

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.error import MultiAgentEnvError

from rllib_tools.analysis.probes.bench import Bench


def broken_rule(bench: Bench, answers: list[Any]) -> dict[str, Any] | None:
    """The first rule that the env breaks, with the step. `answers` are those of a `Play`."""
    if not answers:
        return None
    episode = MultiAgentEpisode(agent_to_module_mapping_fn=lambda *_, **__: "module")
    observations, infos = answers[0]
    episode.add_env_reset(observations=observations, infos=infos)
    left: set[Any] = set()
    for step, answer in enumerate(answers[1:], 1):
        actions, observations, rewards, terminated, truncated, infos = answer
        found = _by_keys(bench, answer, left)
        try:
            flags = {"terminateds": terminated, "truncateds": truncated}
            if found is None:
                episode.add_env_step(observations, actions, rewards, infos, **flags)
        except MultiAgentEnvError as error:
            found = {"rule": "refused", "error": str(error)[:300]}
        is_said = terminated.get("__all__") or truncated.get("__all__")
        if found is None and episode.is_done and not is_said:
            found = {"rule": "all left"}
        if found is not None:
            return {"step": step, **found}
        left |= {agent for each in (terminated, truncated) for agent in each if each[agent]}
    return None


def _by_keys(bench: Bench, answer: Any, left: set[Any]) -> dict[str, Any] | None:
    _, observations, rewards, terminated, _, _ = answer
    if "__all__" not in terminated:
        return {"rule": "no all"}
    for what, given in (("a reward", rewards), ("an observation", observations)):
        for agent in given:
            if agent not in bench.action_spaces or agent in left:
                rule = "has left" if agent in left else "unknown"
                return {"rule": rule, "agent": repr(agent), "what": what}
    return None
