# Parts, controls and calibration: make -f benchmarks/parts.mk DATA=folder [parts] [controls] [calibration]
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
.PHONY: parts controls calibration

parts: $(OUT)/cropped/parts.tsv $(OUT)/whole/parts.tsv
controls: $(addsuffix /accuracy.tsv,$(addprefix $(OUT)/,textures off_centre lacking))
calibration: $(OUT)/cropped/calibration.tsv $(OUT)/fashion/calibration.tsv

# A study is a folder with its features. That of whole photos is from a list without the boxes.
cropped_INPUT    := $(CUB)
whole_INPUT      := $(OUT)/whole.csv
textures_INPUT   := $(OUT)/controls/textures --size 112
off_centre_INPUT := $(OUT)/controls/off_centre --size 168
lacking_INPUT    := $(OUT)/controls/lacking --size 168
fashion_INPUT    := $(OUT)/fashion-photos --size 112
cropped_PHOTOS   := 10 30
fashion_PHOTOS   := 10 30 100

$(OUT)/whole.csv:
	@mkdir -p $(@D)
	paste -d ' ' $(CUB)/images.txt $(CUB)/train_test_split.txt | awk 'BEGIN { print "path,label,split" } \
	    { split($$2, name, "/"); print "$(abspath $(CUB))/images/" $$2 "," name[1] "," ($$4 == 1 ? "train" : "test") }' > $@

$(addprefix $(OUT)/controls/,textures off_centre lacking) &:
	$(PYTHON) $(HERE)controls.py $(DATA) $(OUT)/controls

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

$(OUT)/%/accuracy.tsv: $(OUT)/%/features.h5 $$(models)
	$(CBCTOOL) evaluate $< $(addprefix -m ,$(filter-out $<,$^)) -o $@

$(OUT)/%/calibration.tsv: $(OUT)/%/features.h5
	$(PYTHON) $(HERE)calibration.py $< $($*_PHOTOS) > $@
