site_name: rllib_tools
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false # it would come from another host
extra_css: [site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_", "!^(join|options|selection)$"]
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Start:
      - Tutorial: start/tutorial.md
      - Migrating: start/migrating.md
  - Guides:
      - Testing an env: guides/env.md
      - Watching a run: guides/watch.md
      - guides/does-not-learn.md
      - guides/traces.md
      - guides/evaluation.md
      - Incidents: guides/incidents.md
      - Callbacks: guides/callbacks.md
      - guides/hooks.md
      - guides/trackers.md
      - guides/train.md
      - guides/checkpoints.md
      - Episodes and export: guides/episodes.md
      - Comparing: guides/compare.md
      - Hard starts: guides/hard-starts.md
      - Sweeps: guides/sweeps.md
      - Replay: guides/replay.md
      - guides/viewer.md
      - guides/ship.md
      - guides/troubleshooting.md
  - Reference:
      - reference/api.md
      - Commands: reference/commands.md
      - reference/conditions.md
      - reference/statistics.md
      - Format: reference/format.md
      - The run's record: reference/run.md
      - reference/storage.md
      - reference/support.md
      - reference/performance.md
      - reference/development.md
