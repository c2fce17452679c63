PACKAGES_test-all += zsh
PACKAGES_lint += zsh

# bash-completion loads a command's file by the command's name.
.PHONY: install-completions
install: install-completions
install-completions:
	$(call install_files,644,share/zsh/site-functions,completions/_csamp)
	install -d $(INSTALL_ROOT)/share/bash-completion/completions
	$(foreach name,$(PROGRAM_NAMES),install -m 644 completions/csamp.bash \
	    $(INSTALL_ROOT)/share/bash-completion/completions/$(name) &&) true

.PHONY: lint-zsh
lint-shell: lint-zsh
lint-zsh:
	zsh -n completions/_csamp
