site_name: monocf
site_dir: build/site
use_directory_urls: false # so that the built pages open from the disk
theme:
  name: material
  font: false
  palette: { primary: teal }
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.highlight, pymdownx.snippets, pymdownx.superfences]
validation: { omitted_files: warn, anchors: warn }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            members_order: source
            filters: ["!^_"]
            docstring_options: { warn_missing_types: false }
nav:
  - Home: index.md
  - tutorial.md
  - How-to:
      - scorecard.md
      - pmml.md
      - python.md
      - whole-decision.md
      - own-steps.md
      - actions.md
      - linked-features.md
      - lasting-advice.md
      - diagnosis.md
      - reasons.md
      - letters.md
      - audit.md
      - certificates.md
      - certificate-format.md
      - serve.md
      - plots.md
      - scale.md
  - Reference:
      - api.md
      - command-line.md
      - models.md
      - scorecard-files.md
      - files.md
      - file-format.md
      - performance.md
      - glossary.md
      - Changelog: changelog.md
  - Explanation:
      - search.md
      - other-classifiers.md
      - monotonicity.md
      - methods.md
      - paper.md
      - architecture.md
      - testing.md
