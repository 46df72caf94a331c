site_name: apportion
site_description: Global sensitivity analysis for inputs that depend on each other
theme:
  name: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            force_inspection: true  # a method's public signature is made when it is registered
            show_source: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            merge_init_into_class: true
            docstring_options:
              warnings: false
nav:
  - Quick start: index.md
  - which-index.md
  - How to:
      - studies.md
      - stan-and-pymc.md
      - nonmem.md
      - few-runs.md
      - external-simulators.md
      - clusters.md
      - from-salib.md
  - Inputs:
      - reading-draws.md
      - stated-distributions.md
      - dependence-checks.md
      - samplers.md
      - calibration.md
  - Models:
      - models.md
      - ode.md
      - sbml.md
  - Methods:
      - methods.md
      - sets-and-interactions.md
      - events.md
      - delta.md
      - decisions.md
      - nested.md
      - classical.md
  - Examples:
      - examples/wuhan-sir.md
      - examples/car-t.md
      - examples/deb-tgi.md
      - examples/pbpk.md
      - examples/kidney.md
  - Reference:
      - results.md
      - command-line.md
      - study-files.md
      - reference.md
      - measured.md
      - benchmark-study.md
      - contributing.md
