# Parts and calibration: make -f benchmarks/parts.mk DATA=folder [parts] [defects] [calibration]
#
# DATA is as for occlusion.mk and graphs.mk. FASHION is the folder of Debian's dataset-fashion-mnist.

CUB     ?= $(DATA)/cub25
FASHION ?= /usr/share/datasets/fashion-mnist
SEEDS   ?= 0 1 2
OUT     ?= build/parts
CBCTOOL ?= cbctool
PYTHON  ?= python
HERE    := $(dir $(lastword $(MAKEFILE_LIST)))

.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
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

$(OUT)/whole.csv:
	@mkdir -p $(@D)
	paste -d ' ' $(CUB)/images.txt $(CUB)/train_test_split.txt | awk 'BEGIN { print "path,label,split" } \
	    { split($$2, name, "/"); print "$(abspath $(CUB))/images/" $$2 "," name[1] "," ($$4 == 1 ? "train" : "test") }' > $@

$(OUT)/fashion-photos:
	$(PYTHON) $(HERE)fashion.py $(FASHION) $@

$(OUT)/%/features.h5: | $$(firstword $$($$*_INPUT))
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $($*_INPUT) -o $@

define seeded
$(OUT)/%/$(1)-$(2).h5: $(OUT)/%/features.h5
	$(CBCTOOL) train $$< --head $(1) $(if $(filter compnet,$(1)),--fresh) --seed $(2) -o $$@
endef
$(foreach head,cbc compnet,$(foreach seed,$(SEEDS),$(eval $(call seeded,$(head),$(seed)))))
models = $(foreach head,cbc compnet,$(SEEDS:%=$(OUT)/$*/$(head)-%.h5))

$(OUT)/%/parts.tsv: $$(models)
	$(CBCTOOL) evaluate $(CUB) $(if $(filter whole,$*),--no-crop) $(^:%=-m %) --parts -o $@

$(OUT)/%/defects.tsv: $$(models)
	$(PYTHON) $(HERE)defects.py $(DATA)/tiles/test $(DATA)/tile-defects $^ > $@

$(OUT)/%/calibration.tsv: $(OUT)/%/features.h5
	$(PYTHON) $(HERE)calibration.py $< $($*_PHOTOS) > $@
