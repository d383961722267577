# The demo, the tests and the linters. docs/testing.md describes them.
CONDA_ENVS := $(abspath $(or $(GPUTRACE_CONDA),$(HOME)/.cache/gputrace/conda))
KERNELS ?= 6.1 6.12
MARKERS ?= not heavy
PYTEST_FLAGS ?=
JOBS ?= $(shell nproc)

include tests/programs/programs.mk

AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
PYTEST = env GPUTRACE=$(abspath $(BUILD))/gputrace GPUTRACE_PROGRAMS=$(abspath $(PROGRAMS)) \
	GPUTRACE_CONDA=$(CONDA_ENVS) /usr/bin/python3 -B -m pytest $(PYTEST_FLAGS)

in_each_kernel = @failed=; for kernel in $(KERNELS); do \
		echo "Linux $$kernel"; scripts/in-vm $$kernel $(PYTEST) $1 || failed="$$failed $$kernel"; \
	done; [ -z "$$failed" ] || { echo "Tests failed under Linux$$failed" >&2; exit 1; }

.PHONY: demo test test-unit test-conda test-packaging test-kernels lint format

# These targets build through a sub-make, which sees the packages that they have just installed.
demo:
	@scripts/packages install build demo
	$(MAKE) all $(PROGRAMS)/leaky_frames
	$(AS_ROOT) $(BUILD)/gputrace -- $(PROGRAMS)/leaky_frames

test:
	@scripts/packages install build test
	$(MAKE) all test-programs test-unit
	$(AS_ROOT) $(PYTEST) -m 'not conda' tests/tables tests/e2e

test-conda:
	@scripts/packages install build test packaging
	scripts/conda-envs $(CONDA_ENVS)
	$(MAKE) all test-programs conda-programs $(SANITIZED)/tests/unit/test_x86
	GPUTRACE_EXTRA_LOADERS=$$(printf '%s\n' $(CONDA_ENVS)/loader-*/lib/libOpenCL.so.1 | paste -sd:) \
		$(SANITIZED)/tests/unit/test_x86
	$(AS_ROOT) $(PYTEST) -m conda tests/tables tests/e2e
	$(AS_ROOT) $(PYTEST) -m conda tests/packaging

test-packaging:
	@scripts/packages install build test deb rpm packaging kernels
	$(MAKE) all test-programs
	$(MAKE) deb rpm
	$(AS_ROOT) $(PYTEST) -m 'not conda' tests/packaging
	$(call in_each_kernel,-m guest tests/packaging)

test-kernels:
	@scripts/packages install build test kernels
	$(MAKE) all test-programs
	$(call in_each_kernel,-m 'not conda and ($(MARKERS))' tests/e2e)

# Unit tests: each tests/unit/test_*.c is a cmocka program.
SANITIZED := $(BUILD)/sanitized
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_TESTS := $(patsubst %.c,$(SANITIZED)/%,$(sort $(wildcard tests/unit/test_*.c)))
UNIT_OBJECTS := $(patsubst %.c,$(SANITIZED)/%.o,$(SOURCES) $(wildcard tests/unit/support/*.c))

test-unit: $(UNIT_TESTS)
	@failed=; for test in $^; do $$test || failed="$$failed $$test"; done; \
	[ -z "$$failed" ] || { echo "Unit tests failed:$$failed" >&2; exit 1; }

$(SANITIZED)/%.o: %.c | check-build-packages
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) -Itests/unit $(WARNINGS) $(SANITIZE) -MMD -MP -c $< -o $@

$(SANITIZED)/user/helper/kernel.o: $(SKELETON)

$(SANITIZED)/libgputrace.a: $(UNIT_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^

$(UNIT_TESTS): %: %.o $(SANITIZED)/libgputrace.a
	$(CC) $(SANITIZE) -Wl,--as-needed $^ $(LIBS) -lcmocka -o $@

-include $(wildcard $(UNIT_OBJECTS:.o=.d) $(UNIT_TESTS:=.d))

# Linters. clang-tidy leaves a stamp for each file, and looks again only when the file or a header of it changes.
FORMATTED = $(shell find bpf user vmlinux tests examples -name '*.[ch]' -o -name '*.cpp')
SHELL_SCRIPTS = $(shell grep -rlE '^.(!/(usr/bin/env |bin/)| shellcheck shell=)(ba)?sh' .ci scripts tests packaging)
tidy_stamps = $(patsubst %.c,$(BUILD)/tidy/%.stamp,$(wildcard $1))
TIDIED := $(call tidy_stamps,$(MAINS) $(SOURCES) tests/unit/*.c tests/unit/support/*.c tests/fuzz/*.c \
	tests/recordings/speed.c tests/benchmarks/floor.c)
TIDIED_PROGRAMS := $(call tidy_stamps,tests/programs/*.c tests/programs/*/*.c examples/*.c \
	tests/benchmarks/storm.c tests/benchmarks/hoard.c)

.PHONY: lint-format lint-shell lint-python lint-tidy
lint:
	@scripts/packages install build test lint
	$(MAKE) -k -j$(JOBS) --output-sync --no-print-directory lint-format lint-shell lint-python lint-tidy

lint-format:
	@echo clang-format
	@clang-format --dry-run --Werror $(FORMATTED)

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

lint-python:
	scripts/ruff check
	scripts/ruff format --check

lint-tidy: $(TIDIED) $(TIDIED_PROGRAMS)

$(TIDIED): TIDY_FLAGS = $(SOURCE_FLAGS) -Itests/unit
$(TIDIED_PROGRAMS): TIDY_FLAGS = $(PROGRAM_INCLUDES) -DTHUNK_GPU=1
$(TIDIED_PROGRAMS): tests/programs/.clang-tidy
$(BUILD)/tidy/user/helper/kernel.stamp $(BUILD)/tidy/tests/benchmarks/floor.stamp: $(SKELETON)

$(BUILD)/tidy/%.stamp: %.c .clang-tidy
	@mkdir -p $(@D)
	@echo clang-tidy $<
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@$(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.stamp=.d) $<
	@touch $@

-include $(wildcard $(TIDIED:.stamp=.d) $(TIDIED_PROGRAMS:.stamp=.d))

format:
	@scripts/packages install lint
	clang-format -i $(FORMATTED)
	scripts/ruff check --select I --fix
	scripts/ruff format
