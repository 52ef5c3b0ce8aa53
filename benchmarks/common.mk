# What the benchmarks' makefiles share. Each sets OUT first.

SEEDS   ?= 0 1 2
CBCTOOL ?= cbctool
PYTHON  ?= python
HERE    := $(dir $(lastword $(MAKEFILE_LIST)))
CUB     ?= $(DATA)/cub25

.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

# CUB's photos without their boxes.
$(OUT)/whole.csv:
	@mkdir -p $(@D)
	paste -d ' ' $(CUB)/images.txt $(CUB)/train_test_split.txt | awk 'BEGIN { print "path,label,split" } \
	    { split($$2, name, "/"); print "$(abspath $(CUB))/images/" $$2 "," name[1] "," ($$4 == 1 ? "train" : "test") }' > $@

# HEAD-SEED.h5 is trained on the features beside it.
define seeded
$(OUT)/%/$(1)-$(2).h5: $(OUT)/%/features.h5
	$(CBCTOOL) train $$< --head $(1) $(if $(filter compnet,$(1)),--fresh) --seed $(2) -o $$@
endef
$(foreach head,linear cbc compnet,$(foreach seed,$(SEEDS),$(eval $(call seeded,$(head),$(seed)))))
