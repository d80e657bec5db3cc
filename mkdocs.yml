# The manual as a site. `mkdocs serve` shows it, and `mkdocs build` writes it to site/.
site_name: Algatross
strict: true
use_directory_urls: false
hooks: [scripts/mkdocs_hooks.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

theme:
  name: material
  font: false  # The theme would fetch its fonts from another host.
  features: [navigation.sections, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions: [pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            docstring_options: {warnings: false}

nav:
  - Contents: index.md
  - Tutorial:
      - Installation: installation.md
      - A first run: tutorial.md
  - How-to:
      - Write a config: configuration.md
      - Bring an environment: own-environment.md
      - Watch a run: seeing.md
      - Use a team: using-a-run.md
      - Serve a team: serving.md
      - Train competing sides: coevolution.md
      - Compare methods: studies.md
      - Use a cluster: cluster.md
      - Use a GPU: gpu.md
      - Extend the search: extending.md
      - Mix and add learners: policy-manager.md
      - Troubleshoot: faq.md
      - Develop Algatross: developing.md
  - Reference:
      - Commands: commands.md
      - Config keys: config-reference.md
      - Python API:
          - Overview: api.md
          - api/algatross.md
          - api/algatross.learning.md
      - The run folder: run-folder.md
      - MO-AIM: moaim.md
      - Multi-objective baselines: multi-objective-baselines.md
      - On-policy learners: on-policy.md
      - Off-policy learners: off-policy.md
      - Models: models.md
      - Environments: environments.md
      - Native tasks: native-tasks.md
      - VMAS: vmas.md
      - SMAC: smac.md
      - Utilities: utilities.md
      - Agent groups: agent-groups.md
      - Architecture: architecture.md
      - Glossary: glossary.md
  - Results:
      - The field's benchmarks: benchmarks.md
      - Search quality: search-quality.md
      - The MO-AIM paper's claims: paper.md
      - The shipped configs: results.md
      - Speed: speed.md
      - Scaling out: scaling.md
