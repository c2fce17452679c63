PACKAGES_all += libncurses-dev
PACKAGES_test-all += tmux

REPORT_LIBS += $(call pkg_libs,ncursesw,-lncursesw)

$(REPORT_ARCHIVE): $(call objects,$(call sources,report/tui))
