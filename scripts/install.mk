# `make install`, `make uninstall` and `make deb`. Included by the Makefile.

PREFIX ?= /usr/local
DEB_VERSION ?= $(VERSION)
INSTALL_FILES = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' scripts/package/install-files
SHELL_SCRIPTS += scripts/package/completion.bash

.PHONY: install uninstall deb
install: $(BUILD)/gpuobs $(AGENT)
	$(Q)$(INSTALL_FILES) install $<
	@echo 'installed $(DESTDIR)$(PREFIX)/bin/gpuobs; docs/deployment.md says how to run it unattended'

uninstall:
	$(Q)$(INSTALL_FILES) uninstall

deb: $(BUILD)/gpuobs $(AGENT)
	$(Q)scripts/package/make-deb $< '$(DEB_VERSION)' $(BUILD)
