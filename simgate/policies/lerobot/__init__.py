"""Add and run a policy that the `lerobot` package saved.

In simgate's own process, which needs no lerobot:

- `pretrained` finds a `pretrained_model` folder, and reads the interface from its files.
- `features` matches that interface to a task's observations.

In the interpreter that runs the rollouts:

- `hub` fetches a policy from the Hugging Face Hub, and keeps what a policy loads from there in its own folder.
- `model` loads the policy and its processors, and `episode` gives each episode a copy that shares the weights.
- `blocks` runs the model for several episodes at once, and `noise` gives each of them its own random numbers.
- `policy` is what the episode loop calls.
"""
