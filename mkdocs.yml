site_name: Embertide
site_description: Recommendation and click-through models with very large embedding tables
site_dir: build/site
use_directory_urls: false
exclude_docs: site/*.py
hooks: [docs/site/pages.py]
extra_css: [site/style.css]
extra_javascript: [site/search.js]
watch: [README.md, python]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon: {logo: material/fire}
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey, accent: deep orange}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey, accent: deep orange}

markdown_extensions:
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search:
      # Names within code, as in et.load("model"), are words too.
      separator: '[\s\-.,:=()\[\]"/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: [docs/site/options.py]
            docstring_style: null
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: README.md
  - Get started:
      - install.md
      - tutorial.md
      - tutorial-recommending.md
      - glossary.md
  - How to:
      - how-to/retrain-daily.md
      - how-to/add-a-column.md
      - how-to/size-a-machine.md
      - how-to/roll-back.md
      - how-to/spark-and-delta.md
      - how-to/score-on-a-cluster.md
      - how-to/slow-training.md
      - how-to/trainers.md
  - Reference:
      - command-line.md
      - Data: [data.md, features.md, joins.md]
      - Models: [models.md, recommending.md, graphs.md]
      - Training: [training.md, retraining.md, understanding.md, notebooks.md]
      - Scaling: [memory.md, processes.md, gpu.md, profiling.md]
      - Serving: [serving.md, server.md, following.md, clusters.md]
      - In other code: [pytorch.md, tensorflow.md, sklearn.md, hugectr.md, tables.md]
  - Python API:
      - api/jobs.md
      - api/data.md
      - api/models.md
      - api/graphs.md
      - api/serving.md
      - api/tables.md
      - api/frameworks.md
  - Benchmarks: benchmarks.md
  - The project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - architecture.md
      - formats.md
