# `make fuzz` runs each tests/fuzz/fuzz_NAME.c under libFuzzer, and `make fuzz-NAME` runs one.
# The corpus grows in $(FUZZED)/corpus, and an input that fails is kept in $(FUZZED)/failures.
FUZZ_SECONDS ?= 60
FUZZED := $(BUILD)/fuzz
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_FLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_OBJECTS := $(patsubst %.c,$(FUZZED)/%.o,$(filter-out user/cli/% user/trace/% user/helper/% user/export/%,$(SOURCES)))
FUZZ_RECORDINGS := $(wildcard tests/recordings/*/*.gputrace)

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-%)
fuzz:
	@scripts/packages install build test
	$(MAKE) $(FUZZ_NAMES:%=fuzz-%)

# G_SLICE makes an older GLib allocate where the sanitizer can see it.
$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(FUZZED)/fuzz_% $(FUZZED)/seeds
	@mkdir -p $(FUZZED)/corpus/$* $(FUZZED)/failures
	G_SLICE=always-malloc G_DEBUG=fatal-warnings $< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=262144 \
		-verbosity=0 -print_final_stats=1 -artifact_prefix=$(FUZZED)/failures/$*- $(FUZZED)/corpus/$* $(FUZZED)/seeds/$*

$(FUZZED)/seeds: tests/fuzz/make-seeds $(FUZZ_RECORDINGS) $(BUILD)/gputrace $(FUZZED)/unpack
	rm -rf $@
	tests/fuzz/make-seeds $(BUILD)/gputrace $(FUZZED)/unpack $@.new $(FUZZ_RECORDINGS)
	mv $@.new $@

$(FUZZED)/unpack: $(BUILD)/tests/fuzz/unpack.o $(BUILD)/user/record/chunks.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed $^ $(LIBS) -o $@

$(FUZZED)/%.o: %.c | check-build-packages
	@mkdir -p $(@D)
	$(CLANG) $(SOURCE_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(FUZZED)/libgputrace.a: $(FUZZ_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^

$(FUZZ_NAMES:%=$(FUZZED)/fuzz_%): $(FUZZED)/fuzz_%: $(FUZZED)/tests/fuzz/fuzz_%.o $(FUZZED)/libgputrace.a
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -Wl,--as-needed $^ $(LIBS) -o $@

-include $(wildcard $(FUZZ_OBJECTS:.o=.d) $(FUZZED)/tests/fuzz/*.d $(BUILD)/tests/fuzz/*.d)
