# docs/recordings.md says how to use this benchmark.
$(BUILD)/recording-speed: $(BUILD)/tests/recordings/speed.o $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed $^ $(LIBS) -o $@

-include $(wildcard $(BUILD)/tests/recordings/*.d)
