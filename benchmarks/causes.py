"""How often `check` names the cause of a fault that was written without sight of the checks.

The runs train once, into the folder `blind` of the zoo. Name some cases to train only those.
"""

import json
import re
import shutil
import sys
from dataclasses import replace

from benchmarks.zoo.blind.driver import train
from benchmarks.zoo.blind.faults import FAULTS
from benchmarks.zoo.blind.sound import SOUND
from benchmarks.zoo.training import DONE, zoo_folder
from rllib_tools import check, watch

SEED = 1
# What a finding must say to count as naming the cause. A symptom does not count.
CAUSES = {
    "lr_schedule_in_iterations": r"schedule of lr|The learning rate is|learnt with lr=",
    "default_value_clip": r"vf_clip_param",
    "short_discount": r"\[short_horizon|learnt with gamma=",
    "value_loss_swamps_shared_layers": r"vf_loss_coeff",
    "actions_not_unsquashed": r"normalize_actions",
    "raw_sensor_units": r"\[observation_scale",
    "impala_entropy_bonus": r"\[entropy_grows|learnt with entropy_coeff=",
    "appo_broadcast_interval_in_steps": r"broadcast_interval",
    "wrong_clip_raised": r"\bclip_param=100",
    "dqn_target_never_updated": r"target network has never|learnt with target_network_update",
    "sac_target_entropy_sign": r"target_entropy",
    "softmax_as_logits": r"Remove the softmax",
    "layers_in_plain_list": r"plain list",
    "mask_multiplies_logits": r"\[mask_ignored",
    "argmax_while_exploring": r"\[policy_mismatch",
    "scaled_for_sampling_only": r"on the runner, and .* on the learner.*connector",
    "summed_weight_penalty": r"penalty",
    "advantages_broadcast": r"broadcast",
    "mapping_falls_through": r"policy_mapping_fn",
    "policy_left_out_of_training": r"policies_to_train",
    "encoding_changes_on_resume": r"\[restore_lost_state",
    "warm_start_misses_learner": r"overwr",
    "action_rescaled_twice": r"rescale",
    "atari_reward_clipping": r"\[constant_reward",
    "same_seed_every_reset": r"\[same_episodes",
    "clock_not_reset": r"\[state_leaks",
    "crashing_is_cheapest": r"\[quitting_pays|reward pays more for failing",
    "observation_before_action": r"\[observation_late",
}
# Two sources disagree about these from the start, so they should show within two iterations.
INVARIANTS = {
    "appo_broadcast_interval_in_steps",
    "softmax_as_logits",
    "layers_in_plain_list",
    "mask_multiplies_logits",
    "argmax_while_exploring",
    "scaled_for_sampling_only",
    "mapping_falls_through",
    "encoding_changes_on_resume",
    "warm_start_misses_learner",
}


def findings_of(run, **options):
    """Each finding as it is printed, on one line. Its command would hold the case's name."""
    result = check(run, **options)
    return [
        " ".join(result.describe(replace(each, command="")).split()) for each in result.findings
    ]


def trained(name, config, iterations, restore_at=None):
    """The findings after two iterations, at the end and with --play, and the most live problems."""
    folder = zoo_folder() / "blind" / name
    if not (folder / DONE).exists():
        shutil.rmtree(folder, ignore_errors=True)
        seen = {"live": 0}
        steps = train(
            config, iterations, SEED, restore_at, None, lambda c: watch(c, folder / "run")
        )
        for iteration, (algorithm, result) in enumerate(steps, 1):
            seen["live"] = max(seen["live"], result["check"]["num_problems"])
            if iteration == (restore_at or 0) + 2:
                seen["early"] = findings_of(algorithm)
        (folder / DONE).write_text(json.dumps(seen))
    return json.loads((folder / DONE).read_text()) | {"late": findings_of(folder / "run")}


def names(fault, findings):
    return any(re.search(CAUSES[fault.name], each) for each in findings[:3])


def has_problem(run):
    findings = [*run["early"], *run["late"]]
    return bool(run["live"]) or any(each.startswith("problem") for each in findings)


def show(name, verdict, run):
    checks = [(re.search(r" \[([a-z_]+)[],]", each)[1], each[0] == "p") for each in run["late"]]
    listed = ", ".join(name.upper() if is_problem else name for name, is_problem in checks)
    print(f"  {name:42} {verdict:12} {listed}", flush=True)


def main(only=()):
    named, played, early, alarms, notes = [], [], [], [], []

    def score_sound(name, *arguments):
        run = trained(name, *arguments)
        alarms.append(has_problem(run))
        notes.append(len(run["late"]))
        show(name, "ALARM" if alarms[-1] else "quiet", run)

    for fault in (each for each in FAULTS if not only or each.name in only):
        run = trained(fault.name, fault.faulty, fault.iterations, fault.restore_at)
        named.append(names(fault, run["late"]))
        verdict = "named" if named[-1] else "MISSED"
        if not named[-1]:
            played.append(
                names(fault, findings_of(zoo_folder() / f"blind/{fault.name}/run", play=True))
            )
            verdict = "with --play" if played[-1] else verdict
        if fault.name in INVARIANTS:
            early.append(names(fault, run["early"]))
            verdict += " early" * early[-1]
        show(fault.name, verdict, run)
        score_sound(f"{fault.name}-twin", fault.twin, fault.iterations, fault.restore_at)
    for sound in (each for each in SOUND if not only or each.name in only):
        score_sound(sound.name, sound.config, sound.iterations)
    print(f"Cause among the first three findings: {sum(named)} of {len(named)}")
    print(f"Further causes among the first three with --play: {sum(played)}")
    print(f"Invariants named within two iterations: {sum(early)} of {len(early)}")
    print(f"Twins and sound runs with a problem at any time: {sum(alarms)} of {len(alarms)}")
    print(f"Notes in those: {sum(notes)} in all, and at most {max(notes)} in one")


if __name__ == "__main__":
    main(sys.argv[1:])
