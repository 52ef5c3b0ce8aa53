# Locating and unknown classes: make -f benchmarks/scenes.mk DATA=folder [scenes] [unknown] [uncropped] [time]
#
# DATA is as for occlusion.mk, with scenes/with, scenes/without and scenes/boxes.csv.

SEEDS   ?= 0 1 2
OUT     ?= build/scenes
CBCTOOL ?= cbctool
PYTHON  ?= python
HERE    := $(dir $(lastword $(MAKEFILE_LIST)))
MODELS  := $(OUT)/compnet.h5 $(OUT)/cbc.h5

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: scenes unknown uncropped time

scenes: $(OUT)/clean.tsv $(SEEDS:%=$(OUT)/hidden-%.tsv)

$(OUT)/vehicles.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $(DATA)/vehicles/train -o $@

$(MODELS): $(OUT)/%.h5: $(OUT)/vehicles.h5
	$(CBCTOOL) train $< --head $* $(if $(filter compnet,$*),--fresh) -o $@

# The photos without a vehicle are rows without a label.
$(OUT)/scenes.csv:
	@mkdir -p $(@D)
	sed '1!s|^|$(abspath $(DATA))/scenes/|' $(DATA)/scenes/boxes.csv > $@
	ls $(abspath $(DATA))/scenes/without/* >> $@

$(OUT)/clean.tsv: $(OUT)/scenes.csv $(MODELS)
	$(CBCTOOL) evaluate $< --no-crop $(MODELS:%=-m %) -o $@

$(OUT)/hidden-%/boxes.csv:
	rm -rf $(OUT)/hidden-$*
	$(PYTHON) $(HERE)hide_objects.py $(DATA)/scenes/boxes.csv $(DATA)/voc-sample $(@D) $*

$(OUT)/hidden-%.tsv: $(OUT)/hidden-%/boxes.csv $(OUT)/compnet.h5
	$(CBCTOOL) evaluate $< --no-crop -m $(OUT)/compnet.h5 -o $@

unknown: $(MODELS)
	$(CBCTOOL) evaluate $(DATA)/vehicles/test $(DATA)/cub25 $(MODELS:%=-m %)

$(OUT)/birds.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) train $(DATA)/cub25 --no-crop --head compnet --fresh -o $@

uncropped: $(OUT)/birds.h5
	$(CBCTOOL) evaluate $(DATA)/cub25 --no-crop -m $<

time: $(OUT)/compnet.h5
	$(PYTHON) $(HERE)locating.py $< $(DATA)/vehicles/test $(DATA)/scenes/with $(DATA)/scenes/without
