PACKAGES_test-all += chromium firefox-esr fonts-dejavu-core
# The Node.js project's package includes npm and conflicts with Debian's npm package.
NPM_PACKAGE := $(if $(shell command -v npm),,npm)
PACKAGES_lint += $(NPM_PACKAGE)
PACKAGES_test-all += $(NPM_PACKAGE)

# The compiler's dependency file for page.c lists the files that it embeds.
$(REPORT_ARCHIVE): $(call objects,$(call sources,report/html))

PAGE_TOOLS := report/html/node_modules/.package-lock.json
$(PAGE_TOOLS): report/html/package-lock.json
	cd report/html && npm ci --ignore-scripts --no-audit --no-fund

# The export tests use speedscope's importer and schema.
test-all: $(PAGE_TOOLS)

.PHONY: lint-page format-page
lint: lint-page
lint-page: $(PAGE_TOOLS)
	cd report/html && node_modules/.bin/biome ci --error-on-warnings && node_modules/.bin/tsc

format-page: $(PAGE_TOOLS)
	cd report/html && node_modules/.bin/biome check --write
