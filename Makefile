PYTHON ?= python3
BIN := .venv/bin

# $(call pip,VENV,ARGUMENTS) installs in silence, and shows what pip said only if it fails.
pip = @echo "Installing into $(1), which can take a few minutes. pip's output is in $(1)/pip.log."; \
	$(1)/bin/pip install $(2) > $(1)/pip.log 2>&1 || { tail -n 40 $(1)/pip.log >&2; exit 1; }

.PHONY: run test test-lowest lint docs install benchmark

run: .venv/run.stamp
	$(BIN)/python train.py $(ARGS)

# Two workers of one thread each: the tests are many and small.
test: .venv/dev.stamp
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# The same with every dependency at the lowest version that pyproject.toml allows.
# NEWER=torch, say, takes that package from constraints.txt.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n '/^dependencies/,/^dev =/p' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' \
		| sed 's/>=/==/' | grep -vE '^($(NEWER))==' > .venv-lowest/pins.txt
	grep -E '^($(NEWER))==' constraints.txt >> .venv-lowest/pins.txt || true
	$(call pip,.venv-lowest,--constraint .venv-lowest/pins.txt --editable '.[dev]')
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.stamp
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	cp build/site/README.html build/site/index.html

install: .venv/dev.stamp

# The peers get an environment of their own. PySHRED asks for NumPy 1, but runs on NumPy 2.
benchmark: .venv-peers/stamp
	.venv-peers/bin/python benchmarks/speed.py $(ARGS)

.venv-peers/stamp: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	$(call pip,.venv-peers,--constraint constraints.txt --editable . --requirement benchmarks/requirements.txt)
	$(call pip,.venv-peers,--no-deps pyshred==1.1.0 pysindy==1.7.5)
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(call pip,.venv,--constraint constraints.txt --editable .)
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(call pip,.venv,--constraint constraints.txt --editable '.[dev]')
	@touch $@ .venv/run.stamp

.venv/docs.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(call pip,.venv,--constraint constraints.txt --editable '.[docs]')
	@touch $@ .venv/run.stamp
