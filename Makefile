PYTHON_VERSION := $(shell cat .python-version)
CHECK_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")'
# The first interpreter of that version. `make PYTHON=path` names another.
PYTHON ?= $(shell for python in python$(PYTHON_VERSION) python3 python \
	"$$(uv python find $(PYTHON_VERSION) 2>/dev/null)"; \
	do "$$python" $(CHECK_VERSION) 2>/dev/null && echo "$$python" && break; done)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: book html test test-slow lab store paper benchmark constraints environment

book: $(INSTALLED)  ## Execute every chapter at the quick budget, and render _build/html
	$(BIN)/cmgl run

html: $(INSTALLED)  ## Render the stored outputs, and execute nothing
	$(BIN)/cmgl html

test: $(INSTALLED)  ## Lint, check types, and test, with every chapter at the smoke budget
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

test-slow: $(INSTALLED)  ## Run the tests that `test` leaves out
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m slow

lab: $(INSTALLED)  ## Open the chapters in JupyterLab
	$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks .

store: $(INSTALLED)  ## Regenerate the stored outputs, at the full budget
	$(BIN)/cmgl run --store

paper: $(INSTALLED)  ## Download the complete data, and run the papers' whole protocol on it
	$(BIN)/cmgl fetch mlomics-brca mlomics-gbm mlomics-lgg mlomics-ov mlomics-pancancer \
		mlomics-brca-aligned mlomics-kirc-aligned rosmap mogonet-brca \
		tcga-crc tcga-hnsc tcga-kirc tcga-lihc tcga-luad tcga-lusc tcga-pcpg tcga-stad \
		tcga-thca tcga-ucec porpoise-brca porpoise-kirc scanb oslo2 genesets pam50-centroids \
		gdsc $(foreach cancer,blca brca gbmlgg luad ucec,porpoise-$(cancer)-folds) \
		$(addprefix survival-,blca brca crc hnsc kirc lgg lihc luad lusc ov paad sarc skcm stad ucec)
	$(BIN)/cmgl run -p budget full

benchmark: $(INSTALLED)  ## Measure the figures of the performance page
	$(BIN)/cmgl benchmark --csv book/results/benchmark.csv

constraints: environment  ## Pin the latest releases that pyproject.toml allows
	$(BIN)/pip install --quiet --upgrade uv
	$(BIN)/uv pip compile pyproject.toml --quiet --upgrade --all-extras --group build --universal \
		--python-version $(PYTHON_VERSION) --no-header --no-annotate --output-file constraints.txt

# Create .venv, or replace one that has another Python version.
environment:
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null || { \
		"$(PYTHON)" $(CHECK_VERSION) 2>/dev/null || { \
			echo "Python $(PYTHON_VERSION) is required: run 'uv python install $(PYTHON_VERSION)'," \
				"or get it from python.org and run 'make PYTHON=/path/to/it'." >&2; exit 1; }; \
		"$(PYTHON)" -m venv --clear .venv; }

$(INSTALLED): pyproject.toml constraints.txt .python-version | environment
	$(BIN)/python -m pip install --quiet --constraint constraints.txt pip
	$(BIN)/pip install --quiet --constraint constraints.txt --build-constraint constraints.txt \
		--editable ".[test]"
	touch $@
