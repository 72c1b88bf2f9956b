# `simgate init` writes these settings over those of its usual params.yaml.
candidate: scripted
gate:
  families:
    robosuite:
      tasks: [robosuite-*]
