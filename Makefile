# `make` builds build/gputrace and build/gputrace-helper, and installs nothing.
# `make demo` and `make test` first install the packages that are missing.
VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(shell scripts/find-bpftool)
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
WERROR ?= -Werror

HELPER_PACKAGES := libbpf libelf
PACKAGES := $(HELPER_PACKAGES) libdw glib-2.0 json-c zlib libzstd libmicrohttpd
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
SYSTEM_INCLUDES = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I $(PACKAGES) 2>/dev/null))
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DGPUTRACE_VERSION='"$(VERSION)"' -Iuser -I. -isystem $(BUILD)/generated \
	$(SYSTEM_INCLUDES)
HELPER_LIBS = $(shell pkg-config --libs $(HELPER_PACKAGES)) -lZydis -pthread
LIBS = $(shell pkg-config --libs $(PACKAGES)) -lZydis -lstdc++ -lm -ldl -pthread
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_x86 -I. -Wall -Wextra $(WERROR)

MAINS := user/cli/main.c user/helper/main.c
SOURCES := $(filter-out $(MAINS),$(sort $(wildcard user/*/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
HELPER_OBJECTS := $(filter $(BUILD)/user/base/% $(BUILD)/user/api/% $(BUILD)/user/helper/%,$(OBJECTS))
SKELETON := $(BUILD)/generated/gputrace.skel.h

.DELETE_ON_ERROR:
.PHONY: all clean check-build-packages
all: $(BUILD)/gputrace $(BUILD)/gputrace-helper

check-build-packages:
	@scripts/packages check build

$(BUILD)/gputrace: $(BUILD)/user/cli/main.o $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed $^ $(LIBS) -o $@

$(BUILD)/gputrace-helper: $(BUILD)/user/helper/main.o $(HELPER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed $^ $(HELPER_LIBS) -o $@

$(BUILD)/%.o: %.c | check-build-packages
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/user/helper/kernel.o: $(SKELETON)

$(BUILD)/generated/gputrace.bpf.o: bpf/gputrace.bpf.c $(wildcard bpf/*.h vmlinux/*.h) | check-build-packages
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c $< -o $@.full
	$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/generated/gputrace.bpf.o
	$(BPFTOOL) gen skeleton $< name gputrace_bpf >$@

clean:
	rm -rf $(BUILD)

include $(wildcard tests/*.mk packaging/*.mk)
-include $(wildcard $(BUILD)/user/*/*.d)
