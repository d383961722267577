# Installation, the source archive and the packages. docs/install.md describes them.
PREFIX ?= /usr/local
BINDIR = $(PREFIX)/bin
# gputrace looks for its helper at this place, relative to itself.
HELPERDIR = $(BINDIR)/../libexec/gputrace
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/gputrace
MANDIR ?= $(DATADIR)/man
UNITDIR ?= $(PREFIX)/lib/systemd/system

PACKAGED_DOCS := $(wildcard README.md docs/*.*)
PACKAGED_DATA := $(filter-out %test.yml %tests.yml,$(wildcard packaging/prometheus/*.* packaging/grafana/*.*))
INSTALLED_MANUAL = $(DESTDIR)$(MANDIR)/man1/gputrace.1
INSTALLED_UNIT = $(DESTDIR)$(UNITDIR)/gputrace-exporter.service
INSTALLED_COMPLETION = $(DESTDIR)$(DATADIR)/bash-completion/completions/gputrace
OWN_FOLDERS = $(addprefix $(DESTDIR),$(abspath $(HELPERDIR)) $(DATADIR)/gputrace $(DOCDIR))

RELEASE := gputrace-$(VERSION)
ARCHIVE := $(BUILD)/$(RELEASE).tar.gz
ARCHIVED := Makefile bpf docs examples packaging scripts tests user vmlinux $(wildcard README.md) \
	pytest.ini ruff.toml .clang-format .clang-tidy
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)

.PHONY: install uninstall dist deb rpm

# This writes nothing in the checkout, so `sudo make install` leaves no file of root's there.
install: all
	install -D -m 755 $(BUILD)/gputrace $(DESTDIR)$(BINDIR)/gputrace
	install -D -m 755 $(BUILD)/gputrace-helper $(DESTDIR)$(abspath $(HELPERDIR))/gputrace-helper
	install -D -m 644 packaging/bash-completion/gputrace $(INSTALLED_COMPLETION)
	install -D -m 644 packaging/systemd/gputrace-exporter.service $(INSTALLED_UNIT)
	sed -i 's|=/usr/bin/gputrace |=$(BINDIR)/gputrace |' $(INSTALLED_UNIT)
	install -D -m 644 /dev/null $(INSTALLED_MANUAL)
	packaging/man/generate $(BUILD)/gputrace $(SOURCE_DATE_EPOCH) $(DOCDIR) >$(INSTALLED_MANUAL)
	install -d $(DESTDIR)$(DOCDIR) $(DESTDIR)$(DATADIR)/gputrace
	set -e; for file in $(PACKAGED_DOCS); do install -D -m 644 $$file $(DESTDIR)$(DOCDIR)/$$file; done
	set -e; for file in $(PACKAGED_DATA); do \
		install -D -m 644 $$file $(DESTDIR)$(DATADIR)/gputrace/$${file#packaging/}; done

uninstall:
	rm -f $(DESTDIR)$(BINDIR)/gputrace $(DESTDIR)$(abspath $(HELPERDIR))/gputrace-helper
	rm -f $(INSTALLED_COMPLETION) $(INSTALLED_UNIT) $(INSTALLED_MANUAL)
	rm -f $(addprefix $(DESTDIR)$(DOCDIR)/,$(PACKAGED_DOCS))
	rm -f $(PACKAGED_DATA:packaging/%=$(DESTDIR)$(DATADIR)/gputrace/%)
	for folder in $(OWN_FOLDERS); do [ ! -d $$folder ] || find $$folder -type d -empty -delete; done

dist:
	@mkdir -p $(BUILD)
	tar -czf $(ARCHIVE) --transform 's|^|$(RELEASE)/|S' --sort=name --owner=0 --group=0 --numeric-owner \
		--mtime=@$(SOURCE_DATE_EPOCH) --exclude=__pycache__ $(ARCHIVED)

# The package holds the binaries of this build, the ones that the tests ran.
deb:
	@scripts/packages install build deb
	$(MAKE) all
	rm -rf $(BUILD)/deb $(BUILD)/gputrace_*.deb
	mkdir -p $(BUILD)/deb/$(RELEASE)
	cp -R packaging/debian $(BUILD)/deb/$(RELEASE)/
	printf 'gputrace (%s) unstable; urgency=medium\n\n  * Package gputrace %s.\n\n -- %s  %s\n' $(VERSION) $(VERSION) \
		"$$(sed -n 's/^Maintainer: //p' packaging/debian/control)" "$$(date -uR -d @$(SOURCE_DATE_EPOCH))" \
		>$(BUILD)/deb/$(RELEASE)/debian/changelog
	cd $(BUILD)/deb/$(RELEASE) && env -u MAKEFLAGS GPUTRACE_SOURCE=$(CURDIR) GPUTRACE_BUILD=$(BUILD) \
		dpkg-buildpackage --build=binary --no-sign
	mv $(BUILD)/deb/gputrace_*.deb $(BUILD)/

# Where dpkg holds the build's dependencies, rpm's database does not know them.
rpm:
	@scripts/packages install build rpm
	$(MAKE) dist
	rm -rf $(BUILD)/rpm $(BUILD)/gputrace-*.rpm
	env -u MAKEFLAGS -u BUILD rpmbuild -bb $(if $(shell command -v dpkg),--nodeps) --define '_topdir $(abspath $(BUILD))/rpm' \
		--define '_sourcedir $(abspath $(BUILD))' packaging/rpm/gputrace.spec
	mv $(BUILD)/rpm/RPMS/*/gputrace-$(VERSION)-*.rpm $(BUILD)/
