# Every head beside a class-token probe, with default options: make -f benchmarks/scoreboard.mk DATA=folder
#
# docs/results.md says what DATA holds. SETS, HEADS and SEEDS pick a part of the table, and `make -j` shares the work.

DATA    ?= data
SETS    ?= waterbirds waterbirds-base logo cub25 tiles places overlapped imagenet100 vehicles textures off_centre lacking
HEADS   ?= linear cbc compnet
OUT     ?= build/scoreboard

include $(dir $(lastword $(MAKEFILE_LIST)))common.mk

.DEFAULT_GOAL := scoreboard
.PHONY: scoreboard

scoreboard: $(foreach set,$(SETS),$(foreach head,$(HEADS),$(SEEDS:%=$(OUT)/$(set)/$(head)-%.json)) $(OUT)/$(set)/probe.json)
	@$(PYTHON) $(HERE)scoreboard.py table $^

# A set is a folder with its features. Those of cub25 are from a list without the boxes.
waterbirds_INPUT      := $(DATA)/waterbirds/list.csv
waterbirds-base_INPUT := $(DATA)/waterbirds/list.csv --backbone dinov2-base
logo_INPUT            := $(DATA)/logo/list.csv
cub25_INPUT           := $(OUT)/whole.csv
tiles_INPUT           := $(DATA)/tiles
places_INPUT          := $(DATA)/places
overlapped_INPUT      := $(DATA)/overlapped/list.csv
imagenet100_INPUT     := $(DATA)/imagenet100 --size 112
vehicles_INPUT        := $(DATA)/vehicles/train
textures_INPUT        := $(OUT)/controls/textures --size 112
off_centre_INPUT      := $(OUT)/controls/off_centre --size 168
lacking_INPUT         := $(OUT)/controls/lacking --size 168
test = $(OUT)/$(1)/$(if $(filter vehicles,$(1)),grid,features).h5

$(addprefix $(OUT)/controls/,textures off_centre lacking) &:
	$(PYTHON) $(HERE)controls.py $(DATA) $(OUT)/controls

$(OUT)/%/features.h5: | $$(firstword $$($$*_INPUT))
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $($*_INPUT) -o $@

$(OUT)/vehicles/grid.h5: $(OUT)/vehicles/features.h5
	$(CBCTOOL) occlude $(DATA)/vehicles/test --occluders $(DATA)/voc-sample --textures $(DATA)/textures \
	    | $(CBCTOOL) extract-features --like $< -o $@

$(OUT)/%/probe.json: $(OUT)/%/features.h5 $$(call test,$$*)
	$(PYTHON) $(HERE)scoreboard.py probe $+ > $@

define scored
$(OUT)/%/$(1)-$(2).json: $(OUT)/%/$(1)-$(2).h5 $$$$(call test,$$$$*)
	$(CBCTOOL) evaluate $$(lastword $$^) -m $$< --json -o $$@
endef
$(foreach head,$(HEADS),$(foreach seed,$(SEEDS),$(eval $(call scored,$(head),$(seed)))))
