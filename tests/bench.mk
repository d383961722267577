# make bench [ROWS="handles threads"] [ROUNDS=9] [BENCH_FLAGS=--help]
BENCHMARKS := $(BUILD)/benchmarks

.PHONY: bench bench-programs
bench:
	@scripts/packages install build bench
	$(MAKE) all bench-programs
	$(AS_ROOT) env GPUTRACE_BUILD=$(abspath $(BUILD)) tests/benchmarks/bench.py \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(BENCH_FLAGS) $(ROWS)

bench-programs: $(addprefix $(BENCHMARKS)/,storm hoard floor)

$(BENCHMARKS)/storm $(BENCHMARKS)/hoard: $(BENCHMARKS)/%: tests/benchmarks/%.c $(wildcard tests/programs/*.h)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) $< -lOpenCL -o $@

$(BUILD)/tests/benchmarks/floor.o: $(SKELETON)

$(BENCHMARKS)/floor: $(BUILD)/tests/benchmarks/floor.o $(HELPER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed $^ $(HELPER_LIBS) -o $@

-include $(wildcard $(BUILD)/tests/benchmarks/floor.d)
