# The tests of deadlocks also need their program with libc linked in.
test-programs: $(PROGRAMS)/deadlocks-static
