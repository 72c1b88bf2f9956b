"""Run LeRobot's policies at their default sizes on a device: compare their actions, and time a call of the model.

Usage: PYTHONPATH=. .venv-lerobot/bin/python benchmarks/lerobot_policies.py [--device cuda] [--policies act diffusion]

The weights are untrained, and the observations are noise. The exit status is 1 if an episode's actions depend on the
other episodes, or if a policy cannot run in blocks. SmolVLA needs its backbone's settings and tokenizer from the Hub.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub.constants import HF_HUB_CACHE
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors

from simgate.arrays import INSTRUCTION, Floats, Observations
from simgate.policies.base import PolicySpec
from simgate.policies.lerobot.blocks import BLOCK_SIZE
from simgate.policies.lerobot.hub import CACHE_FOLDER
from simgate.policies.lerobot.policy import LerobotPolicy

JOINT_COUNT = 6
SIDE_PX = 224
TICKS = 6
FEATURES = {"observation.state": ["position"], "observation.image": ["pixels"], "task": [INSTRUCTION]}
SETTINGS: dict[str, dict[str, Any]] = {
    "act": {"pretrained_backbone_weights": None},
    "diffusion": {"pretrained_backbone_weights": None},
    "smolvla": {"load_vlm_weights": False},
}


def save_untrained(name: str, device: str, folder: Path) -> PolicySpec:
    """Save a policy with one camera, whose model is called at every fourth tick."""
    config = make_policy_config(name, device=device, n_action_steps=4, **SETTINGS[name])
    config.input_features = {
        "observation.state": PolicyFeature(FeatureType.STATE, (JOINT_COUNT,)),
        "observation.image": PolicyFeature(FeatureType.VISUAL, (3, SIDE_PX, SIDE_PX)),
    }
    config.output_features = {"action": PolicyFeature(FeatureType.ACTION, (JOINT_COUNT,))}
    torch.manual_seed(0)
    get_policy_class(name)(config).save_pretrained(folder)
    for processor in make_pre_post_processors(config):
        processor.save_pretrained(folder)
    (folder / CACHE_FOLDER).symlink_to(HF_HUB_CACHE)
    images = {"pixels": (SIDE_PX, SIDE_PX, 3)}
    vectors = {"position": JOINT_COUNT}
    return PolicySpec(
        "lerobot", str(folder), "", vectors, JOINT_COUNT, images=images, features=FEATURES, takes_instruction=True
    )


def observe(seeds: Sequence[int], tick: int) -> Observations:
    """Return noise that depends on each episode's seed, and on the tick."""
    generators = [np.random.default_rng([seed, tick]) for seed in seeds]
    return {
        "position": np.stack([rng.normal(size=JOINT_COUNT) for rng in generators]),
        "pixels": np.stack([rng.integers(0, 256, (SIDE_PX, SIDE_PX, 3), np.uint8) for rng in generators]),
        INSTRUCTION: np.array(["Lift the block."] * len(seeds), dtype=object),
    }


def run(policy: LerobotPolicy, seeds: Sequence[int]) -> tuple[Floats, float]:
    """Return the episodes' actions, as (episodes, ticks, joints), and the time that the policy took."""
    for slot, seed in enumerate(seeds):
        policy.reset(slot, seed)
    ticks = [observe(seeds, tick) for tick in range(TICKS)]
    started_s = time.perf_counter()
    actions = [policy.act(np.arange(len(seeds)), observations) for observations in ticks]
    return np.stack(actions, axis=1), time.perf_counter() - started_s


def compare(name: str, spec: PolicySpec) -> bool:
    """Print how a policy's blocks compare with single episodes, and return whether they can be used."""
    seeds = list(range(BLOCK_SIZE))
    policy = LerobotPolicy(spec)
    has_blocks = policy.ticks_between_calls > 1
    together, together_s = run(policy, seeds)
    reloaded = LerobotPolicy(spec)
    is_independent = all(np.array_equal(run(reloaded, some)[0], together[some]) for some in ([3], [7, 0, 5]))
    unblocked, unblocked_s = run(LerobotPolicy(spec, tries_blocks=False), seeds)
    difference = np.abs(together - unblocked).max() / np.ptp(together)
    print(
        f"{name}: runs in blocks: {has_blocks}. The same bits in other slots after loading again: {is_independent}. "
        f"{together_s:.2f} s, against {unblocked_s:.2f} s for one episode at a time, "
        f"whose actions differ by {difference:.1e} of their range.",
        flush=True,
    )
    return has_blocks and is_independent


def main() -> None:
    """Compare each policy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--policies", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    options = parser.parse_args()
    torch.set_num_threads(1)  # A worker has one thread for torch too.
    failed = []
    for name in options.policies:
        with tempfile.TemporaryDirectory() as folder:
            if not compare(name, save_untrained(name, options.device, Path(folder))):
                failed.append(name)
    if failed:
        raise SystemExit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
