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
  - Tutorial: tutorial.md
  - While training:
      - traces.md
      - evaluation.md
      - Incidents: incidents.md
      - Callbacks: callbacks.md
      - hooks.md
      - trackers.md
      - command-line.md
  - Afterwards:
      - checkpoints.md
      - Studying episodes: analysis.md
      - Questions: questions.md
      - viewer.md
  - Help:
      - troubleshooting.md
      - Migrating: migrating.md
      - upgrading.md
  - Reference:
      - api.md
      - Format: format.md
      - storage.md
      - support.md
      - performance.md
      - development.md
