site_name: Caseback
site_description: Pre-registered interpretability studies, with controls, for any causal language model
strict: true
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, src]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site makes no request to another host.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py]
            allow_inspection: false  # The source is read, and torch is never imported.
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Overview: index.md
  - Where do I start?:
      - tutorial.md
      - glossary.md
  - What is my model doing?:
      - explaining.md
      - your-pairs.md
      - your-facts.md
      - shapes.md
      - fine-tunes.md
  - How do I test my own idea?:
      - your-claim.md
      - your-plan.md
      - registering.md
      - writing-a-study.md
  - How do I do it in Python?:
      - notebook.md
      - circuits.md
      - dictionaries.md
      - Recipes:
          - recipes/chat.md
          - recipes/steering.md
          - recipes/behaviour.md
          - recipes/erasure.md
          - recipes/edits.md
          - recipes/probes.md
          - recipes/neurons.md
          - recipes/features.md
          - recipes/ablation.md
          - recipes/lenses.md
          - recipes/plots.md
      - prompts.md
      - api.md
  - What does my result mean?:
      - page.md
      - verdicts.md
      - The studies:
          - lens: studies/lens.md
          - facts: studies/facts.md
          - stream: studies/stream.md
          - manifolds: studies/manifolds.md
          - concepts: studies/concepts.md
          - steering: studies/steering.md
          - copying: studies/copying.md
          - faces: studies/faces.md
          - turns: studies/turns.md
          - use: studies/use.md
          - halfsteps: studies/halfsteps.md
          - languages: studies/languages.md
          - trace: studies/trace.md
          - circuit: studies/circuit.md
          - variable: studies/variable.md
          - explain: studies/explain.md
          - shapes: studies/shapes.md
          - diff: studies/diff.md
  - How do I run it on my model?:
      - runs.md
      - models.md
      - platforms.md
      - scale.md
      - speed.md
  - Can I trust it?:
      - results.md
      - calibration.md
  - How do I change Caseback?:
      - contributing.md
      - specimen.md
