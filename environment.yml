# conda env create -f environment.yml && conda activate cmgl && cmgl run
name: cmgl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  # pyproject.toml lists the libraries, and constraints.txt pins them.
  - pip:
      - --constraint constraints.txt
      - --editable .
