import signal

import pytest

from harness import KIB, MIB, OPENCL_LOADER, PROGRAMS, attach, start, trace

# For each scenario: the type, how many it creates, how many of those it leaks, and their bytes.
HANDLES = {
    "buffers": ("mem", 60, 30, 120 * KIB),
    "retains": ("mem", 5, 5, 5 * MIB),
    "events": ("event", 3, 3, 0),
    "maps": ("event", 2, 2, 0),
    "images": ("mem", 2, 2, 64 * 32 * 4 + 16 * 8 * 4 * 16),
    "samplers": ("sampler", 1, 1, 0),
    "svm": ("svm", 24, 12, 96 * KIB),
    "kernels": ("kernel", 7, 7, 0),
    "between_threads": ("mem", 4000, 40, 40 * 64),
}


@pytest.mark.parametrize("scenario", HANDLES)
def test_balanced_handles_are_counted_and_stay_quiet(scenario):
    type, created, _, _ = HANDLES[scenario]
    run = trace("opencl_handles", scenario)
    run.expect_all_released()
    assert run.handles("opencl", type)["created"] == created
    assert run.coverage["complete"]


@pytest.mark.parametrize("scenario", HANDLES)
def test_leaked_handles_are_counted_and_sized(scenario):
    type, _, leaked, size = HANDLES[scenario]
    run = trace("opencl_handles", scenario, "leak")
    leaks = run.expect("handle-leak")
    assert {leak.pick("api", "type", "module") for leak in leaks} == {("opencl", type, "opencl_handles")}
    assert leaks.total("count") == run.handles("opencl", type)["live"] == leaked
    assert sum(leak.get("bytes", 0) for leak in leaks) == run.handles("opencl", type)["live_bytes"] == size


@pytest.mark.short
def test_leak_names_the_call_the_line_and_what_it_keeps_alive():
    run = trace("opencl_handles", "buffers", "leak")
    leak = run.expect_one("handle-leak")
    assert leak.stack("created").functions[:2] == ["clCreateBuffer", "new_buffer"]
    assert leak.stack("created").passes("new-buffer", "buffers")
    assert "context" in leak["message"]
    assert any(
        OPENCL_LOADER.samefile(lib["path"]) for lib in run.coverage["libraries"] if lib["api"] == "opencl"
    )


def test_leak_shows_the_retain_that_was_not_matched():
    assert (
        trace("opencl_handles", "retains", "leak").expect("handle-leak").at("unmatched-retain")["count"] == 5
    )


def test_each_enqueue_is_blamed_for_its_own_event():
    leaks = trace("opencl_handles", "events", "leak").expect("handle-leak")
    assert [leaks.at(marker).stack("created").functions[0] for marker in ("marker", "read", "rect")] == [
        "clEnqueueMarkerWithWaitList",
        "clEnqueueReadBuffer",
        "clEnqueueReadBufferRect",
    ]


@pytest.mark.parametrize("scenario", ["svm_freed_by_the_queue", "sub_devices", "sub_buffers", "revival"])
def test_legal_but_unusual_releases_stay_quiet(scenario):
    trace("opencl_handles", scenario).expect_all_released()


def test_only_sub_devices_are_counted():
    run = trace("opencl_handles", "sub_devices", "leak")
    run.expect_clean()
    assert [leak.pick("type", "count") for leak in run.findings("handle-leak")] == [("device", 1)]
    assert run.handles("opencl", "device")["created"] == 2


def test_sub_buffer_that_pins_a_released_buffer_is_a_warning():
    leak = trace("opencl_handles", "sub_buffers", "leak").expect_one("handle-leak")
    assert leak["count"] == 1
    assert leak.stack("created").passes("slice")


def test_revived_context_can_leak():
    run = trace("opencl_handles", "revival", "leak")
    run.expect_clean(allow=["handle-leak"])
    leak = run.findings("handle-leak").at("revived")
    assert leak["type"] == "context"
    assert leak.stack("retained").passes("revived")


@pytest.mark.parametrize(
    ("scenario", "type"), [("event_releases_itself", "event"), ("chain_of_destructors", "mem")]
)
def test_tail_call_in_a_callback_releases_the_programs_handle(scenario, type):
    run = trace("opencl_callbacks", scenario)
    run.expect_all_released()
    assert run.handles("opencl", type)["created"] == 20


def test_leak_in_a_callback_is_the_programs_and_unwinds_through_the_driver():
    leak = trace("opencl_callbacks", "destructor_leaks").expect_one("handle-leak")
    assert leak["module"] == "opencl_callbacks"
    assert leak.stack("created").passes("in-callback", "runs-callback")


def test_preloaded_wrapper_does_not_double_the_counts():
    wrapped = {"options": ["-E", f"LD_PRELOAD={PROGRAMS}/libopencl_wrapper.so"]}
    clean = trace("opencl_handles", "retains", **wrapped)
    clean.expect_all_released()
    assert clean.handles("opencl", "mem")["created"] == 5
    leaks = trace("opencl_handles", "retains", "leak", **wrapped).expect("handle-leak")
    assert leaks.at("unmatched-retain").pick("count", "bytes") == (5, 5 * MIB)


@pytest.mark.short
def test_double_release_shows_all_three_places_once():
    error = trace("opencl_faults", "double_release_thrice").expect_one(
        "double-release", allow=["handle-leak"]
    )
    assert error.pick("severity", "count", "api", "type") == ("error", 3, "opencl", "mem")
    assert error.stack("called").passes("second-release")
    assert error.stack("released").passes("first-release")
    assert error.stack("created").passes("released-twice")


def test_double_release_is_reported_though_the_call_never_returns():
    run = trace("opencl_faults", "stale_release")
    error = run.expect_one("double-release", allow=["crash"], status=-signal.SIGSEGV)
    assert error.stack("called").passes("stale-release")


def test_failed_creation_is_a_note_and_makes_no_handle():
    run = trace("opencl_faults", "failed_creations")
    run.expect_all_released()
    note = run.findings("api-error").at("empty-buffer")
    assert note.pick("severity", "api") == ("note", "opencl")
    assert note["code"] in (-61, "CL_INVALID_BUFFER_SIZE")
    assert note.stack("called").functions[0] == "clCreateBuffer"


def test_handles_kept_for_life_are_notes():
    run = trace("opencl_faults", "weights_kept_for_life")
    run.expect_clean()
    notes = {note["type"]: note["count"] for note in run.findings("handle-leak")}
    assert notes == {"context": 1, "queue": 1, "mem": 100}


@pytest.mark.parametrize(("count", "severity"), [(9, "note"), (10, "warning")])
def test_ten_survivors_among_releases_make_a_warning(count, severity):
    run = trace("opencl_faults", "leaks_while_working", count)
    run.expect_clean(allow=["handle-leak"])
    assert run.findings("handle-leak").at("while-working").pick("count", "severity") == (count, severity)


def test_handles_older_than_the_attach_raise_no_alarm():
    target = start("opencl_server", "older_than_the_attach").reach("ready")
    run = attach(target, library="libOpenCL")
    target.resume()
    run.wait().expect_all_released()
    assert run.handles("opencl", "mem")["created"] == 50
    assert run.process["end"] == {"exit_code": 0}
    assert run.coverage["gaps"]
