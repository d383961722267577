# The programs that the end-to-end tests trace. They are built as releases are: optimised, without frame pointers.
# NAME.c or NAME.cpp becomes $(PROGRAMS)/NAME, and libNAME.c or libNAME.cpp becomes $(PROGRAMS)/libNAME.so.
# A line "// build: FLAGS" in a source gives it further flags and libraries.
PROGRAMS := $(BUILD)/programs
PROGRAM_INCLUDES := -D_GNU_SOURCE -Itests/programs
PROGRAM_FLAGS := $(PROGRAM_INCLUDES) -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread \
	-U_FORTIFY_SOURCE -Wall -Wextra -Wshadow -Wno-unused-parameter $(WERROR)
PROGRAM_INPUTS := $(wildcard tests/programs/*.h tests/programs/stand-ins/*.h) tests/programs/programs.mk
PROGRAM_NAMES := $(basename $(notdir $(wildcard $(addprefix tests/programs/*.,c cpp go))))
OWN_FLAGS = -L$(PROGRAMS) $(shell sed -n 's|^// build: ||p' $<) -Wl,-rpath,'$$ORIGIN'
CUDA_STAND_IN := $(PROGRAMS)/libcuda.so.1
THUNK_SOURCES := $(wildcard tests/programs/stand-ins/thunk_*.c)
THUNK_FLAGS := -shared -fPIC -Wl,-soname,libhsakmt.so.1,--version-script=tests/programs/stand-ins/thunk.map

.PHONY: test-programs conda-programs
test-programs: $(addprefix $(PROGRAMS)/,$(filter-out lib%,$(PROGRAM_NAMES)) \
	$(addsuffix .so,$(filter lib%,$(PROGRAM_NAMES))) \
	$(patsubst %.java,%.class,$(notdir $(wildcard tests/programs/*.java))) \
	threads-static deadlocks-static leaky_frames cpu/libhsakmt.so.1 gpu/libhsakmt.so.1)

$(PROGRAMS)/%: tests/programs/%.c $(PROGRAM_INPUTS) | $(CUDA_STAND_IN)
	$(CC) $(PROGRAM_FLAGS) $< $(OWN_FLAGS) -o $@

$(PROGRAMS)/%: tests/programs/%.cpp $(PROGRAM_INPUTS) | $(CUDA_STAND_IN)
	$(CXX) $(PROGRAM_FLAGS) $< $(OWN_FLAGS) -o $@

$(PROGRAMS)/%.so: tests/programs/%.c $(PROGRAM_INPUTS) | $(CUDA_STAND_IN)
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC $< $(OWN_FLAGS) -o $@

$(PROGRAMS)/%.so: tests/programs/%.cpp $(PROGRAM_INPUTS) | $(CUDA_STAND_IN)
	$(CXX) $(PROGRAM_FLAGS) -shared -fPIC $< $(OWN_FLAGS) -o $@

$(PROGRAMS)/%-static: tests/programs/%.c $(PROGRAM_INPUTS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -static $< -o $@

$(PROGRAMS)/%: tests/programs/%.go $(PROGRAMS)/libmanaged.so
	GOCACHE=$(abspath $(BUILD))/go-cache CGO_ENABLED=1 \
		CGO_LDFLAGS='-L$(abspath $(@D)) -Wl,-rpath,$(abspath $(@D))' go build -o $@ $<

$(PROGRAMS)/%.class: tests/programs/%.java
	javac -d $(@D) $<

$(PROGRAMS)/%: examples/%.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -pthread $(WARNINGS) $< -lOpenCL -o $@

$(CUDA_STAND_IN): tests/programs/stand-ins/cuda.c $(PROGRAM_INPUTS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC -Wl,-soname,$(@F) $< -o $@

$(PROGRAMS)/cpu/libhsakmt.so.1 $(PROGRAMS)/gpu/libhsakmt.so.1: $(PROGRAMS)/%/libhsakmt.so.1: $(THUNK_SOURCES) $(PROGRAM_INPUTS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) $(THUNK_FLAGS) -DTHUNK_GPU=$(if $(filter gpu,$*),1,0) $(THUNK_SOURCES) -o $@

# These need the environments that scripts/conda-envs makes.
ROCM_61 := $(CONDA_ENVS)/rocm-6.1/lib
OLD_GLIBC := $(CONDA_ENVS)/old-glibc/x86_64-conda-linux-gnu/sysroot

conda-programs: $(addprefix $(PROGRAMS)/conda/,rocm61 libhsakmt.so.1 threads-old-glibc)

$(PROGRAMS)/conda/rocm61: tests/programs/conda/rocm61.c $(PROGRAM_INPUTS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) $< -L$(ROCM_61) -lamdhip64 -lhsa-runtime64 \
		-Wl,-rpath,$(ROCM_61),--allow-shlib-undefined -o $@

# ROCm 6.1 expects its thunk to bring libdrm_amdgpu along.
$(PROGRAMS)/conda/libhsakmt.so.1: $(THUNK_SOURCES) $(PROGRAM_INPUTS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) $(THUNK_FLAGS) -DTHUNK_GPU=0 $(THUNK_SOURCES) \
		-Wl,--no-as-needed $(ROCM_61)/libdrm_amdgpu.so.1 -Wl,-rpath,$(ROCM_61) -o $@

$(PROGRAMS)/conda/threads-old-glibc: tests/programs/threads.c $(PROGRAM_INPUTS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) --sysroot=$(OLD_GLIBC) -B$(OLD_GLIBC)/usr/lib64 -L$(OLD_GLIBC)/lib64 $< \
		-Wl,--dynamic-linker=$(OLD_GLIBC)/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$(OLD_GLIBC)/lib64 -o $@

# Test programs that link another test library.
$(PROGRAMS)/libneeds_worker.so: $(PROGRAMS)/libworker.so
$(PROGRAMS)/teardown: $(PROGRAMS)/libkeeper.so
$(PROGRAMS)/cuda_lifetimes: $(PROGRAMS)/libcuda_exiting.so
$(PROGRAMS)/libcuda_exiting.so: tests/programs/stand-ins/cuda.c
$(PROGRAMS)/executable_stack: $(PROGRAMS)/libexecutable_stack.so
$(PROGRAMS)/libfragile.so: $(PROGRAMS)/libfragile_compiler.so
