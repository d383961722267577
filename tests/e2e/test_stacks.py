import re
import shutil
import struct
from pathlib import Path

import pytest

from harness import copy, launch, program, tool, trace
from reports import marked_line


def leaked_at(*command, **options):
    return trace(*command, **options).expect_one("thread-leak").stack("created")


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", path))[1]


def split_debug_info(name="stacks"):
    tool("objcopy", "--only-keep-debug", program(name), f"{name}.debug")
    tool("strip", program(name), "-o", name)
    return Path(name).absolute(), Path(f"{name}.debug")


def move(source, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def test_inlined_functions_get_frames_of_their_own():
    stack = leaked_at("stacks", "inlined")
    assert stack.functions[1:6] == ["leak_thread", "inner", "middle", "inlined", "main"]
    assert stack.passes("leak-thread", "inner", "middle", "outer")
    assert not stack.get("cut")


def test_cxx_names_are_demangled_and_the_blame_passes_libstdcxx():
    leak = trace("stacks", "plugin", program("libplugin_cxx.so")).expect_one("thread-leak")
    assert leak["module"] == "libplugin_cxx.so"
    assert any(name.startswith("render::Pool<int>::grow") for name in leak.stack("created").functions)
    assert leak.stack("created").passes("std-thread", "run-plugin")


@pytest.mark.parametrize(
    ("arguments", "marker"),
    [
        (["in_signal_handler"], "interrupted"),
        (["through_libc"], "sorting"),
        (["with_alloca", 200], "with-alloca"),
    ],
)
def test_unwinding_reaches_main(arguments, marker):
    stack = leaked_at("stacks", *arguments)
    assert stack.passes("leak-thread", marker)
    assert "main" in stack.functions
    assert not stack.get("cut")


def test_deep_stack_is_whole():
    stack = leaked_at("stacks", "recursion", 200)
    assert stack.functions.count("descend") == 200
    assert "main" in stack.functions
    assert not stack.get("cut")


def test_stack_of_too_many_frames_is_marked_as_cut():
    run = trace("stacks", "recursion", 400)
    stack = run.expect_one("thread-leak").stack("created")
    assert stack["cut"] is True
    assert 200 < len(stack["frames"]) <= 256
    assert "cut" in run.text


def test_stack_bytes_decides_where_a_large_stack_is_cut():
    assert leaked_at("stacks", "with_alloca", 4000, options=["--stack-bytes", 4096])["cut"] is True
    assert leaked_at("stacks", "with_alloca", 4000, options=["--stack-bytes", 32768]).passes("with-alloca")


def test_stacks_that_differ_only_far_from_the_call_stay_apart():
    leaks = trace("stacks", "two_callers").expect("thread-leak")
    assert leaks.at("left-caller")["count"] == leaks.at("right-caller")["count"] == 3


def test_unloaded_libraries_keep_their_own_names_at_one_address():
    plugins = copy("libplugin.so", "first.so"), copy("libplugin.so", "second.so"), program("libplugin_cxx.so")
    leaks = {
        leak["module"]: leak for leak in trace("stacks", "unloaded_plugins", *plugins).expect("thread-leak")
    }
    assert set(leaks) == {"first.so", "second.so", "libplugin_cxx.so"}
    assert leaks["first.so"].stack("created").passes("in-plugin", "run-plugin")
    assert leaks["libplugin_cxx.so"].stack("created").passes("std-thread", "run-plugin")


@pytest.mark.parametrize("replaced", [False, True])
def test_library_that_is_gone_from_the_disk_still_has_its_lines(replaced):
    plugin = copy("libplugin.so")
    run = launch("stacks", "plugin_when_told", plugin).reach("ready")
    plugin.unlink()
    if replaced:
        copy("libplugin_cxx.so", plugin)
    leak = run.resume().wait().expect_one("thread-leak")
    assert leak["module"] == "libplugin.so"
    assert leak.stack("created").passes("in-plugin", "run-plugin")


def test_offsets_in_a_stripped_program_can_be_resolved_by_its_vendor():
    stripped, _ = split_debug_info()
    run = trace(stripped, "inlined")
    frames = [f for f in run.expect_one("thread-leak").stack("created")["frames"] if f["module"] == "stacks"]
    assert len(frames) >= 3
    assert not any(frame.get("function") or frame.get("line") for frame in frames)
    assert tool("addr2line", "-fe", program("stacks"), hex(frames[0]["offset"])).startswith("leak_thread\n")
    module = next(module for module in run.process["modules"] if module["name"] == "stacks")
    assert (module["path"], module["build_id"]) == (str(stripped), build_id(stripped))


@pytest.mark.parametrize("place", ["stacks.debug", ".debug/stacks.debug"])
def test_debuglink_is_followed(place):
    stripped, debug = split_debug_info()
    tool("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    move(debug, place)
    assert leaked_at(stripped, "inlined").passes("inner", "middle", "outer")


def test_debug_file_of_another_build_is_not_believed():
    stripped, debug = split_debug_info()
    tool("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    move(split_debug_info("threads")[1], debug)
    frames = [frame for frame in leaked_at(stripped, "inlined")["frames"] if frame["module"] == "stacks"]
    assert frames
    assert not any(frame.get("line") for frame in frames)


@pytest.mark.guest
def test_debug_file_is_found_by_build_id():
    stripped, debug = split_debug_info()
    digits = build_id(stripped)
    move(debug, installed := Path(f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"))
    try:
        assert leaked_at(stripped, "inlined").passes("inner", "middle", "outer")
    finally:
        installed.unlink()


def test_debuginfod_is_asked_when_the_user_has_set_it_up(scratch):
    stripped, debug = split_debug_info()
    move(debug, f"server/buildid/{build_id(stripped)}/debuginfo")
    env = {"DEBUGINFOD_URLS": f"file://{scratch}/server", "DEBUGINFOD_CACHE_PATH": scratch / "cache"}
    assert leaked_at(stripped, "inlined", env=env).passes("inner", "middle", "outer")


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    "damage", [".debug_info", ".debug_abbrev", ".debug_line", ".symtab", ".strtab", "headers"]
)
def test_damaged_library_costs_only_its_own_names(damage):
    plugin = copy("libplugin.so")
    if damage == "headers":
        overwrite(plugin, 0x28, struct.pack("<Q", 1 << 60))  # e_shoff
    else:
        row = re.search(rf" {re.escape(damage)} +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", plugin))
        overwrite(plugin, int(row[1], 16) + 8, b"\xff" * (int(row[2], 16) - 8))
    leak = trace("stacks", "plugin", plugin).expect_one("thread-leak")
    assert leak["module"] == "libplugin.so"
    assert marked_line("run-plugin") in leak.stack("created").lines


def test_damaged_unwind_table_gives_a_stack_that_is_marked_as_cut():
    plugin = copy("libplugin.so")
    row = re.search(r" \.eh_frame +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", plugin))
    overwrite(plugin, int(row[1], 16), b"\xa5" * int(row[2], 16))
    stack = leaked_at("stacks", "plugin", plugin)
    assert stack.passes("leak-thread")
    assert stack.passes("run-plugin") or stack["cut"]
