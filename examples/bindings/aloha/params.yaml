# `simgate init` writes these settings over those of its usual params.yaml.
gate:
  families:
    aloha:
      tasks: [aloha-*]
