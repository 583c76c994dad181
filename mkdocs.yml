site_name: tfreel
site_description: Packs images into standard TFRecords, and loads them fast.
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # so that reading the manual fetches nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            docstring_section_style: list
            extensions: [docs/site_hooks.py]
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Home: index.md
      - install.md
      - Tutorial: tutorial.md
      - migrating.md
  - Prepare data:
      - packing.md
      - sources.md
      - tools.md
      - keeping.md
      - reading.md
  - Train:
      - loading.md
      - training.md
      - transforms.md
      - recipes.md
      - detection.md
      - pictures.md
      - captions.md
      - columns.md
      - gpu.md
      - scale.md
  - Look up:
      - reference.md
      - glossary.md
      - performance.md
      - format.md
      - architecture.md
