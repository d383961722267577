# Test programs that link another test library.
$(BUILD)/programs/libneeds_worker.so: $(BUILD)/programs/libworker.so
$(BUILD)/programs/teardown: $(BUILD)/programs/libkeeper.so
$(BUILD)/programs/cuda_lifetimes: $(BUILD)/programs/libcuda_exiting.so
$(BUILD)/programs/libcuda_exiting.so: tests/programs/stand-ins/cuda.c
$(BUILD)/programs/executable_stack: $(BUILD)/programs/libexecutable_stack.so
$(BUILD)/programs/libfragile.so: $(BUILD)/programs/libfragile_compiler.so
