ifndef PYTHON
PYTHON := $(or $(shell .ci/find-python),$(error No supported Python interpreter))
endif
BIN := .venv/bin
SOURCE_DIRECTORIES := api corpus ontology kb reasoner learners supervisor interfaces
# The editable install links to each source file, so it is made again whenever the list of files changes.
FILES := $(shell find $(SOURCE_DIRECTORIES) -type f -not -path '*/__pycache__/*' | sort | cksum | cut -d' ' -f1)
INSTALLED := .venv/installed-$(FILES)

.PHONY: install demo test lint gpu

install: $(INSTALLED)

demo: install
	$(BIN)/ontolore demo

test: install
	$(BIN)/pytest -n 2 --dist loadgroup tests --doctest-modules --pyargs ontolore

# The tests that need a GPU, and the teacher benchmarks. DATA is the directory that contains amazon20.
gpu: install
	$(BIN)/pip install --quiet accelerate
	$(BIN)/pytest tests/learners/teacher -k gpu
	$(BIN)/python benchmarks/teacher_speed.py $(DATA) --only fine_tuning scoring
	$(BIN)/python benchmarks/main_job.py $(DATA) --only teacher
	$(BIN)/python benchmarks/teachers.py $(DATA) --only published_recipes

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p ontolore

# Recreate a .venv whose interpreter is missing or is another version.
ifneq ($(shell $(BIN)/python --version 2>/dev/null),$(shell "$(PYTHON)" --version))
.PHONY: .venv/pyvenv.cfg
endif
.venv/pyvenv.cfg:
	"$(PYTHON)" -m venv --clear .venv

.venv/locked: requirements.lock .venv/pyvenv.cfg
	$(BIN)/pip install --quiet $(PIP_OPTIONS) -r requirements.lock
	touch $@

$(INSTALLED): .venv/locked pyproject.toml
	rm -rf build .venv/installed-*
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e . --config-settings editable_mode=strict
	$(BIN)/python -m compileall -q build
	touch $@
