PACKAGES_dist += git
VERSION = $(shell sed -n 's/.*CSAMP_VERSION "\(.*\)"/\1/p' common/base/version.h)

# The tarball contains HEAD, without uncommitted changes.
.PHONY: dist
dist:
	mkdir -p $(BUILD)
	git archive --prefix=csamp-$(VERSION)/ -o $(BUILD)/csamp-$(VERSION).tar.gz HEAD
