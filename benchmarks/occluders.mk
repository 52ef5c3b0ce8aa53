# Every head with and without occluded views: make -f benchmarks/occluders.mk DATA=folder [small] [base] [overlapped]
#
# docs/results.md says what DATA holds. Views are made behind DATA/unrelated, and tests behind other things.

DATA  ?= data
HEADS ?= linear cbc compnet
OUT   ?= build/occluders

include $(dir $(lastword $(MAKEFILE_LIST)))common.mk

.DEFAULT_GOAL := small
.PHONY: small base overlapped

small: $(OUT)/small/grid.json $(OUT)/small/scattered.json
base: $(OUT)/base/grid.json
overlapped: $(OUT)/overlapped/features.json $(OUT)/overlapped/animals.json

small_PHOTOS      := $(DATA)/vehicles/train
base_PHOTOS       := $(DATA)/vehicles/train
overlapped_PHOTOS := $(DATA)/overlapped/list.csv
small_MODELS      := $(HEADS) $(HEADS:%=views-%)
base_MODELS       := views-compnet
overlapped_MODELS := $(HEADS) views-linear views-compnet
models = $(foreach name,$($(1)_MODELS),$(SEEDS:%=$(OUT)/$(1)/$(name)-%.h5))

$(OUT)/%/features.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $($*_PHOTOS) $(if $(filter base,$*),--backbone dinov2-base) -o $@

define with_views
$(OUT)/%/views-$(1)-$(2).h5: $(OUT)/%/features.h5
	$(CBCTOOL) train $$($$*_PHOTOS) $$< --head $(1) $(if $(filter compnet,$(1)),--fresh) \
	    --occluders $(DATA)/unrelated --seed $(2) -o $$@
endef
$(foreach head,$(HEADS),$(foreach seed,$(SEEDS),$(eval $(call with_views,$(head),$(seed)))))

$(OUT)/%/grid.h5: $(OUT)/%/features.h5
	$(CBCTOOL) occlude $(DATA)/vehicles/test --occluders $(DATA)/voc-sample --textures $(DATA)/textures \
	    | $(CBCTOOL) extract-features --like $< -o $@

$(OUT)/%/scattered.h5: $(OUT)/%/features.h5
	$(CBCTOOL) occlude $(DATA)/vehicles/test --kind fence --kind leaves | $(CBCTOOL) extract-features --like $< -o $@

$(OUT)/overlapped/animals.json: $(SEEDS:%=$(OUT)/overlapped/compnet-%.h5)
	$(CBCTOOL) evaluate $(DATA)/voc-sample --split all --no-crop --classes cat,cow,dog,horse,sheep \
	    $(addprefix -m ,$^) --json -o $@

$(OUT)/%.json: $(OUT)/%.h5 $$(call models,$$(*D))
	$(CBCTOOL) evaluate $< $(addprefix -m ,$(filter-out $<,$^)) --json -o $@
