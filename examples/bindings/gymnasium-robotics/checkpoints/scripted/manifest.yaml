description: A few lines that solve two of the Fetch tasks.
kind: python
observations: [observation, desired_goal]
control_hz: 25
tasks:
  fetch-reach: {entry: "fetch_script.py:reach"}
  fetch-pick-and-place: {entry: "fetch_script.py:pick_and_place"}
