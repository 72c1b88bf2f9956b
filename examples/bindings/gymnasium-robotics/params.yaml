# `simgate init` writes these settings over those of its usual params.yaml.
candidate: scripted
gate:
  families:
    fetch:
      tasks: [fetch-*]
    shadow:
      tasks: [shadow-*]
    adroit:
      tasks: [adroit-*]
