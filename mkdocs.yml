# `make docs` builds the manual with Zensical, which reads MkDocs' settings.
site_name: simgate
site_description: A release gate for robot policies
site_dir: .site
use_directory_urls: false # The pages can be opened from disk. The search needs a server: `zensical serve`.
exclude_docs: generate/

theme:
  font: false # The default fonts would be fetched from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

plugins: [search]

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: {permalink: true, toc_depth: 3}

nav:
  - Start:
      - index.md
      - tutorial.md
      - concepts.md
      - glossary.md
  - Gate your own robot:
      - own-model.md
      - own-isaac-lab.md
      - isaac-episodes.md
      - isaac-cameras.md
      - own-gymnasium.md
      - benchmarks.md
      - own-batched.md
      - own-results.md
      - checkpoints.md
      - lerobot.md
      - policy-servers.md
  - Decide what to test:
      - scenarios.md
      - faults.md
      - instructions.md
      - metrics.md
      - sweep-and-replay.md
      - search.md
      - risk.md
      - plugins.md
      - safety-case.md
  - Get to a verdict:
      - gate.md
      - report.md
      - trials.md
      - families.md
      - simulator.md
      - bad-news.md
      - weakening.md
  - Learn from the fleet:
      - fleet-data.md
      - expectations.md
      - logs.md
      - incidents.md
      - triage-by-meaning.md
      - expand.md
      - causes.md
      - identification.md
  - Retrain a checkpoint:
      - datasets.md
      - real-data.md
      - fine-tuning.md
      - training.md
  - Answer for a release:
      - audit.md
      - ledger.md
  - Run it for a team:
      - python.md
      - scripting.md
      - serve.md
      - cluster.md
      - deploy.md
      - upgrades.md
  - Reference:
      - commands.md
      - settings.md
      - fault-reference.md
      - api.md
      - tasks.md
      - engines.md
      - workspace.md
      - example.md
      - methods.md
      - error-rates.md
      - performance.md
  - Change simgate:
      - architecture.md
      - development.md
