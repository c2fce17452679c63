PACKAGES_lint += $(PACKAGES_test-all) clang-format-22 clang-tidy-22 shellcheck mandoc black flake8 mypy

find_sources = $(sort $(patsubst ./%,%,$(shell find . \( -name build -o -name node_modules \
    -o -name .git \) -prune -o -type f \( $(1) \) -print)))
C_FAMILY_FILES = $(call find_sources,-name '*.[ch]' -o -name '*.cpp')
SHELL_FILES = .ci/run $(call find_sources,-name '*.sh' -o -name '*.bash')
PYTHON_FILES = $(call find_sources,-name '*.py')
# A component adds files that need another compiler to LINTED_ELSEWHERE, and its own goal to lint.
TIDY_FILES = $(filter-out %.h $(LINTED_ELSEWHERE),$(C_FAMILY_FILES))

.PHONY: lint lint-format lint-includes lint-tidy lint-shell lint-manuals lint-python format
lint: lint-format lint-includes lint-shell lint-manuals lint-python lint-tidy

lint-format:
	@$(CLANG_FORMAT) --dry-run -Werror $(C_FAMILY_FILES)

# $(call run_tidy,FILES,LANGUAGE_FLAGS)
run_tidy = echo $(1) | tr ' ' '\n' | xargs -r -P "$$(nproc)" -I '{}' $(CLANG_TIDY) --quiet '{}' -- \
    $(PROJECT_CPPFLAGS) $(LIBRARY_CFLAGS) $(TIDY_CFLAGS) $(CPPFLAGS) $(2) $(WARNINGS) \
    -fno-caret-diagnostics

# TIDY_FILES may be given on the command line.
lint-tidy:
	@$(call run_tidy,$(filter %.cpp,$(TIDY_FILES)),$(CXX_STANDARD))
	@$(call run_tidy,$(filter-out %.cpp,$(TIDY_FILES)),$(C_STANDARD))

lint-includes:
	$(PYTHON) scripts/check-includes.py .

lint-shell:
	shellcheck $(SHELL_FILES)

lint-manuals:
	$(if $(wildcard man/*),mandoc -T lint -W warning man/*)

lint-python:
	$(PYTHON) -m black --quiet --check --diff $(PYTHON_FILES)
	$(PYTHON) -m flake8 $(PYTHON_FILES)
	$(PYTHON) -m mypy --cache-dir $(BUILD)/mypy $(PYTHON_FILES)

format:
	@$(CLANG_FORMAT) -i $(C_FAMILY_FILES)
	@$(PYTHON) -m black --quiet $(PYTHON_FILES)
