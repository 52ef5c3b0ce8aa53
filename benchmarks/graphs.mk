# The paper's two case studies: make -f benchmarks/graphs.mk DATA=folder [imagenet] [cub] [paper] [heads]
#
# DATA holds imagenet100 (train and val, a folder a wnid) and cub25 (CUB's own layout). Name the whole data sets with
# IMAGENET=... and CUB=... to repeat the paper at its scale.

IMAGENET ?= $(DATA)/imagenet100
CUB      ?= $(DATA)/cub25
SEEDS    ?= 0 1 2
OUT      ?= build/graphs
CBCTOOL  ?= cbctool
PRESETS  := $(dir $(lastword $(MAKEFILE_LIST)))presets

.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: imagenet cub paper heads

# A study is a folder DATASET-BACKBONE.
I := $(OUT)/imagenet-resnet50
imagenet: $(I)/accuracy.tsv $(SEEDS:%=$(I)/cbc-%.score.tsv) $(I)/linear-0.score.tsv $(I)/stable.score.tsv
cub: $(foreach backbone,densenet121 dinov2-reg,$(addprefix $(OUT)/cub-$(backbone)/,accuracy.tsv support.gml))
paper: $(I)/paper.tsv $(OUT)/cub-densenet121/paper.tsv
heads: $(OUT)/head.score.tsv $(OUT)/head-softmax.score.tsv

$(OUT)/imagenet-%/features.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $(IMAGENET) --backbone $* -o $@

$(OUT)/cub-%/features.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $(CUB) --backbone $* -o $@

define seeded
$(OUT)/%/$(1)-$(2).h5: $(OUT)/%/features.h5
	$(CBCTOOL) train $$< --head $(1) --seed $(2) -o $$@
endef
$(foreach head,cbc linear,$(foreach seed,$(SEEDS),$(eval $(call seeded,$(head),$(seed)))))
each = $(SEEDS:%=$(OUT)/$*/$(1)-%.h5)

$(OUT)/%/accuracy.tsv: $(OUT)/%/features.h5 $$(call each,cbc) $$(call each,linear)
	$(CBCTOOL) evaluate $< $(addprefix -m ,$(filter-out $<,$^)) -o $@

$(OUT)/%/support.gml: $$(call each,cbc)
	$(CBCTOOL) scg $^ -o $@

$(OUT)/%/stable.score.tsv: $$(call each,cbc) $(OUT)/%/support.gml
	$(CBCTOOL) scg $(call each,cbc) --min-support 1 | $(CBCTOOL) wordnet-score --edges -o $@

$(OUT)/%.score.tsv: $(OUT)/%.h5
	$(CBCTOOL) wordnet-score $< --sweep --edges --plot $(OUT)/$*.pdf -o $@

preset = --config $(PRESETS)/cbc-$(firstword $(subst -, ,$*)).yaml
$(OUT)/%/paper.h5: $(OUT)/%/features.h5
	$(CBCTOOL) train $< $(preset) -o $@

$(OUT)/%/paper.tsv: $(OUT)/%/features.h5 $(OUT)/%/paper.h5
	$(CBCTOOL) scg $(lastword $^) $(preset) -o $(@D)/paper.gml
	$(CBCTOOL) evaluate $< -m $(lastword $^) -o $@

# The graph of an ordinary classifier's head, with as many edges as the paper's ImageNet graph.
$(OUT)/head.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) import timm/resnet50.a1_in1k -o $@

$(OUT)/head.score.tsv $(OUT)/head-softmax.score.tsv: $(OUT)/head.h5
	$(CBCTOOL) wordnet-score $< --top 156 $(if $(findstring softmax,$(@F)),--rule softmax) --edges -o $@
