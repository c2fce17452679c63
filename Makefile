# make [all]     build into build/               make demo    profile a small program
# make test      run the quick tests             make lint    check all source
# make test-all  run every test                  make format  reformat all source
# make bench     compare with other profilers    make dist    pack a source tarball
# make install, make uninstall   honour PREFIX and DESTDIR
# make deps GOAL...   install the packages that the goals need, then make them

OTHER_GOALS := $(filter-out deps,$(MAKECMDGOALS))

ifeq ($(filter deps,$(MAKECMDGOALS)),)

include mk/rules.mk
include $(sort $(wildcard */build.mk */*/build.mk */*/*/build.mk)) $(filter-out mk/rules.mk,$(wildcard mk/*.mk))

else

# A second make builds the goals, so that it finds the newly installed libraries.
.PHONY: deps $(OTHER_GOALS) goals-after-deps
deps:
	@scripts/install-packages.sh \
	    $$($(MAKE) -s --no-print-directory list-packages FOR='$(OTHER_GOALS)')
$(OTHER_GOALS): goals-after-deps
	@:
goals-after-deps: deps
	@$(MAKE) --no-print-directory $(OTHER_GOALS)

endif
