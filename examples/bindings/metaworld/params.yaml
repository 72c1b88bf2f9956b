# `simgate init` writes these settings over those of its usual params.yaml.
candidate: experts
suite:
  episode_budget: 12000
  correlation_episodes: 40
gate:
  families:
    metaworld:
      tasks: [metaworld-*]
  probes:
    episodes: 8
