# Parts and calibration: make -f benchmarks/parts.mk DATA=folder [parts] [defects] [calibration]
#
# DATA is as for occlusion.mk and graphs.mk. FASHION is the folder of Debian's dataset-fashion-mnist.

FASHION ?= /usr/share/datasets/fashion-mnist
OUT     ?= build/parts

include $(dir $(lastword $(MAKEFILE_LIST)))common.mk

.DEFAULT_GOAL := parts
.PHONY: parts defects calibration

parts: $(OUT)/cropped/parts.tsv $(OUT)/whole/parts.tsv
defects: $(OUT)/tiles/defects.tsv
calibration: $(OUT)/cropped/calibration.tsv $(OUT)/fashion/calibration.tsv

# A study is a folder with its features. That of whole photos is from a list without the boxes.
cropped_INPUT    := $(CUB)
whole_INPUT      := $(OUT)/whole.csv
tiles_INPUT      := $(DATA)/tiles
fashion_INPUT    := $(OUT)/fashion-photos --size 112
cropped_PHOTOS   := 10 30
fashion_PHOTOS   := 10 30 100

$(OUT)/fashion-photos:
	$(PYTHON) $(HERE)fashion.py $(FASHION) $@

$(OUT)/%/features.h5: | $$(firstword $$($$*_INPUT))
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $($*_INPUT) -o $@

models = $(foreach head,cbc compnet,$(SEEDS:%=$(OUT)/$*/$(head)-%.h5))

$(OUT)/%/parts.tsv: $$(models)
	$(CBCTOOL) evaluate $(CUB) $(if $(filter whole,$*),--no-crop) $(^:%=-m %) --parts -o $@

$(OUT)/%/defects.tsv: $$(models)
	$(PYTHON) $(HERE)defects.py $(DATA)/tiles/test $(DATA)/tile-defects $^ > $@

$(OUT)/%/calibration.tsv: $(OUT)/%/features.h5
	$(PYTHON) $(HERE)calibration.py $< $($*_PHOTOS) > $@
