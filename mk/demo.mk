.PHONY: demo
demo: all $(BUILD)/demo/particles
	cd $(BUILD)/demo && ../bin/csamp run ./particles && ../bin/csamp-report --top 10

$(BUILD)/demo/particles: $(call objects,examples/particles.c)
	$(call link,-lm)
