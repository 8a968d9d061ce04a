format: jb-book
root: book/welcome
parts:
  - caption: Verdicts
    chapters:
      - file: book/findings
      - file: book/protocol
      - file: book/equivalence
  - caption: Chapters
    numbered: 1
    chapters:
      - file: notebooks/01_data
      - file: notebooks/02_stage1_confidence
      - file: notebooks/03_stage2_graph
      - file: notebooks/04_benchmarks
      - file: notebooks/05_ablations
      - file: notebooks/06_similarity_metrics
      - file: notebooks/07_biology
      - file: notebooks/08_transfer
      - file: notebooks/09_reliability
      - file: notebooks/10_your_cohort
      - file: notebooks/11_predict
      - file: notebooks/12_other_labs
      - file: notebooks/13_few_labels
      - file: notebooks/14_gene_panel
      - file: notebooks/15_outcomes
  - caption: Reference
    chapters:
      - file: book/formats
      - file: book/running
      - file: book/python
      - file: book/studies
      - file: book/outcomes
      - file: book/api
      - file: book/model_file
      - file: book/performance
      - file: book/hardware
      - file: book/data
      - file: book/glossary
      - file: book/bibliography
