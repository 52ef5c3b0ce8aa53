# `make demo` and `make test` need only Python 3.11+ and make. To run the demo on your own photos, copy this file
# and set the variables below; CBCTOOL=cbctool uses the one on your path.

TRAIN   ?= fixtures/photos/train
TEST    ?= fixtures/photos/test
CUTOUTS ?= fixtures/cutouts
SYNSETS ?= fixtures/synsets.yaml
SIZE    ?= 112
OUT     ?= build/demo

PYTHON  ?= python3
VENV    ?= .venv
CBCTOOL ?= $(VENV)/bin/cbctool
INSTALL := $(filter $(VENV)/%,$(CBCTOOL))

.DELETE_ON_ERROR:
.PHONY: demo test test-newest test-lowest lint bench man clean

# A folder's time changes only when its own entries do, so a rule depends on everything below it.
# Names that make cannot hold are left out; adding or removing such a file still changes its folder.
below = $(shell find -L $(1) | LC_ALL=C grep -v '[^A-Za-z0-9_./+-]')

demo: $(OUT)/occlusion.tsv $(OUT)/wordnet.tsv $(OUT)/report.html
	@printf '\nAccuracy (%%) under occlusion\n'
	@awk -F '\t' 'NR == 1 { n = split($$0, name); for (i = 3; i <= n; i++) line[i] = sprintf("%-12s", name[i]) } \
	    $$2 == "accuracy" { top = top sprintf("%9s", $$1); for (i = 3; i <= n; i++) line[i] = line[i] sprintf("%9.1f", 100 * $$i) } \
	    END { printf "%-12s%s\n", "", top; for (i = 3; i <= n; i++) print line[i] }' $(OUT)/occlusion.tsv
	@printf '\nThe graph %s against WordNet\n' $(OUT)/graph.gml
	@expand -t 17 $(OUT)/wordnet.tsv
	@printf '\nThe report is %s\n' $(OUT)/report.html

$(OUT)/train.h5: $(call below,$(TRAIN)) | $(OUT) $(INSTALL)
	$(CBCTOOL) extract-features $(TRAIN) --size $(SIZE) -o $@

$(OUT)/concepts.h5: $(OUT)/train.h5
	$(CBCTOOL) learn-vcs $< -o $@

# It needs no folds, because `train` calibrates the model that is used.
$(OUT)/em.h5: $(OUT)/train.h5 $(OUT)/concepts.h5
	$(CBCTOOL) fit-em $< -m $(OUT)/concepts.h5 --validation 0 -o $@

$(OUT)/compnet.h5: $(OUT)/train.h5 $(OUT)/em.h5
	$(CBCTOOL) train --head compnet $< -m $(OUT)/em.h5 -o $@

$(OUT)/linear.h5 $(OUT)/cbc.h5: $(OUT)/%.h5: $(OUT)/train.h5
	$(CBCTOOL) train --head $* $< -o $@

$(OUT)/occluded.h5: $(call below,$(TEST) $(CUTOUTS)) | $(OUT) $(INSTALL)
	$(CBCTOOL) occlude $(TEST) --occluders $(CUTOUTS) --size $(SIZE) -o $@

$(OUT)/grid.h5: $(OUT)/occluded.h5 $(OUT)/train.h5
	$(CBCTOOL) extract-features $< --like $(OUT)/train.h5 -o $@

$(OUT)/occlusion.tsv: $(OUT)/grid.h5 $(OUT)/compnet.h5 $(OUT)/linear.h5
	$(CBCTOOL) evaluate $< -m $(OUT)/compnet.h5 -m $(OUT)/linear.h5 -o $@

$(OUT)/graph.gml: $(OUT)/cbc.h5
	$(CBCTOOL) scg $< --threshold 0.8 -o $@

$(OUT)/wordnet.tsv: $(OUT)/graph.gml $(SYNSETS)
	$(CBCTOOL) wordnet-score $< --synsets $(SYNSETS) --edges -o $@

$(OUT)/report.html: $(OUT)/compnet.h5 $(OUT)/train.h5 $(OUT)/occluded.h5 $(OUT)/grid.h5 $(SYNSETS)
	$(CBCTOOL) report $(TRAIN) $(OUT)/train.h5 -m $< --test $(OUT)/occluded.h5 --test $(OUT)/grid.h5 --synsets $(SYNSETS) -o $@

$(OUT):
	mkdir -p $@

# The rest is for working on cbctool itself.

$(VENV)/bin/cbctool: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@

PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal

test: $(VENV)/bin/cbctool
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest $(PARALLEL)

# The tests that lean most on torch, timm and OpenVINO, with the newest releases or at the lower bounds.
test-newest: RESOLUTION := highest
test-lowest: RESOLUTION := lowest-direct
test-newest test-lowest: $(VENV)/bin/cbctool
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python build/$@
	$(VENV)/bin/uv pip install --quiet --python build/$@ --resolution $(RESOLUTION) --requirements pyproject.toml
	$(VENV)/bin/uv pip install --quiet --python build/$@ --compile-bytecode --editable '.[dev]'
	build/$@/bin/python -c 'import torch; print("torch", torch.__version__)'
	OMP_NUM_THREADS=1 build/$@/bin/pytest $(PARALLEL) tests/backbones tests/test_export.py

lint: $(VENV)/bin/cbctool
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/bin/cbctool
	$(VENV)/bin/pip install --quiet --editable '.[bench]'
	$(VENV)/bin/python benchmarks/speed.py
	$(VENV)/bin/python benchmarks/extraction.py
	$(VENV)/bin/python benchmarks/scale.py

man: $(VENV)/bin/cbctool
	$(VENV)/bin/python -m cbctool.cli.manual man/man1

clean:
	rm -rf build/demo
