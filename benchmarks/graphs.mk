# Holdijk's two case studies: make -f benchmarks/graphs.mk DATA=folder [imagenet] [controls] [cub] [paper] [heads]
#
# DATA holds imagenet100 (train and val, a folder a wnid) and cub25 (CUB's own layout). Name the whole data sets with
# IMAGENET=... and CUB=... to repeat them at their scale.

IMAGENET ?= $(DATA)/imagenet100
OUT      ?= build/graphs

include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
PRESETS := $(HERE)presets

.DEFAULT_GOAL := imagenet
.PHONY: imagenet controls cub paper heads

# A study is a folder DATASET-BACKBONE.
I := $(OUT)/imagenet-resnet50
S := $(OUT)/imagenet-dinov2-reg
imagenet: $(foreach study,$(S) $(I),$(addprefix $(study)/,accuracy.tsv edges.tsv $(SEEDS:%=cbc-%.score.tsv) $(SEEDS:%=cbc-%.top.tsv)))
controls: $(foreach head,cbc compnet linear,$(S)/$(head)-controls.tsv $(S)/$(head)-0.score.tsv)
cub: $(foreach backbone,densenet121 dinov2-reg,$(addprefix $(OUT)/cub-$(backbone)/,accuracy.tsv edges.tsv))
paper: $(I)/paper.tsv $(OUT)/cub-densenet121/paper.tsv
heads: $(OUT)/head.score.tsv $(OUT)/head-softmax.score.tsv

$(OUT)/imagenet-%/features.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $(IMAGENET) --backbone $* $(if $(filter dinov2%,$*),--size 112) -o $@

$(OUT)/cub-%/features.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) extract-features $(CUB) --backbone $* -o $@

each = $(SEEDS:%=$(OUT)/$*/$(1)-%.h5)

$(OUT)/%/accuracy.tsv: $(OUT)/%/features.h5 $$(call each,cbc) $$(call each,linear)
	$(CBCTOOL) evaluate $< $(addprefix -m ,$(filter-out $<,$^)) -o $@

$(OUT)/%/edges.tsv: $(OUT)/%/features.h5 $$(call each,cbc)
	$(PYTHON) $(HERE)edges.py $^ > $@

$(S)/%-controls.tsv: $(S)/features.h5 $$(addprefix $(S)/$$*-,$(SEEDS:=.h5))
	$(PYTHON) $(HERE)sharing.py $< $* $(filter-out $<,$^) > $@

$(OUT)/%.top.tsv: $(OUT)/%.h5
	$(CBCTOOL) wordnet-score $< --top 40 -o $@

$(OUT)/%.score.tsv: $(OUT)/%.h5
	$(CBCTOOL) wordnet-score $< --sweep --edges --plot $(OUT)/$*.pdf -o $@

preset = --config $(PRESETS)/cbc-$(firstword $(subst -, ,$*)).yaml
$(OUT)/%/paper.h5: $(OUT)/%/features.h5
	$(CBCTOOL) train $< $(preset) -o $@

$(OUT)/%/paper.tsv: $(OUT)/%/features.h5 $(OUT)/%/paper.h5
	$(CBCTOOL) scg $(lastword $^) $(preset) -o $(@D)/paper.gml
	$(CBCTOOL) evaluate $< -m $(lastword $^) -o $@

# The graph of an ordinary classifier's head, with as many edges as Holdijk's ImageNet graph.
$(OUT)/head.h5:
	@mkdir -p $(@D)
	$(CBCTOOL) import timm/resnet50.a1_in1k -o $@

$(OUT)/head.score.tsv $(OUT)/head-softmax.score.tsv: $(OUT)/head.h5
	$(CBCTOOL) wordnet-score $< --top 156 $(if $(findstring softmax,$(@F)),--rule softmax) --edges -o $@
