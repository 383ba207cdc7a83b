site_name: trio_llm_harness
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            show_signature_annotations: true
            separate_signature: true
            inherited_members: true
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/retries.md
      - how-to/interrupts.md
      - how-to/gates.md
      - how-to/tools.md
      - how-to/scenarios.md
      - how-to/stubs.md
      - how-to/from-sleeps.md
      - how-to/unmodified-code.md
      - how-to/frameworks.md
      - how-to/other-processes.md
      - how-to/in-house-interface.md
      - how-to/exploring.md
      - how-to/recordings.md
      - how-to/wire-faults.md
      - cookbook.md
      - how-to/audit.md
      - how-to/reports.md
  - Reference:
      - scripting.md
      - failures.md
      - time.md
      - pytest.md
      - wire-formats.md
      - request-rules.md
      - replay-tokens.md
      - reference.md
  - About:
      - audit-results.md
      - architecture.md
      - comparison.md
      - performance.md
