"""The runtime tables, held against the runtimes' own headers and libraries."""

import copy
import functools
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from c_headers import Headers
from row_check import needs_row, operands, row_problems, rows_of, status_problems, table_problems
from runtime_specs import CUDA, CUDA_32_BIT, HIP, HSA, OPENCL, Spec

HERE = Path(__file__).resolve().parent
USER = HERE.parents[1] / "user"
CONDA = Path(os.environ.get("GPUTRACE_CONDA") or Path.home() / ".cache/gputrace/conda")
SYSTEM = Path("/usr/lib/x86_64-linux-gnu")
TOOLKIT = CONDA / "cuda/targets/x86_64-linux"

# A release: its runtime, its folder of headers if it has one, and its library.
RELEASES = {
    "opencl": (OPENCL, Path("/usr/include"), SYSTEM / "libOpenCL.so"),
    "hsa": (HSA, Path("/usr/include"), SYSTEM / "libhsa-runtime64.so"),
    "hip": (HIP, Path("/usr/include"), SYSTEM / "libamdhip64.so"),
    "hsa-6.1": (HSA, CONDA / "rocm-6.1/include", CONDA / "rocm-6.1/lib/libhsa-runtime64.so"),
    "hsa-6.3": (HSA, CONDA / "rocm-6.3/include", CONDA / "rocm-6.3/lib/libhsa-runtime64.so"),
    "hip-6.1": (HIP, None, CONDA / "rocm-6.1/lib/libamdhip64.so"),
    "hip-6.3": (HIP, None, CONDA / "rocm-6.3/lib/libamdhip64.so"),
    "cuda": (CUDA, TOOLKIT / "include", TOOLKIT / "lib/stubs/libcuda.so"),
}


def each(*names):
    marks = {name: [pytest.mark.conda] if CONDA in RELEASES[name][2].parents else [] for name in names}
    return pytest.mark.parametrize("name", [pytest.param(name, marks=marks[name]) for name in names])


each_library = each(*RELEASES)
each_header = each(*(name for name, (_, include, _) in RELEASES.items() if include))
each_newest_header = each("opencl", "hsa-6.3", "hip", "cuda")


@dataclass
class Release:
    spec: Spec
    flags: list
    functions: dict
    constants: dict
    table: dict


def run(*command):
    result = subprocess.run(command, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def require(path):
    assert path.exists(), f"{path} is missing: `make test` and `make test-conda` install it"
    return path


def exports(library):
    lines = run("nm", "--dynamic", "--defined-only", require(library)).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Links a program of this folder with the tables."""
    folder = tmp_path_factory.mktemp("tables")
    compiler = ["clang", "-std=gnu11", "-D_GNU_SOURCE", f"-I{USER}", f"-I{USER.parent}"]
    stems = ("api", "libc", "heap", "opencl", "hsa", "hip", "cuda")
    sources = [path for path in USER.glob("api/*.c") if path.stem.split("_")[0] in stems]
    run(*compiler, "-r", *sources, "-o", folder / "tables.o")

    def link(program, *flags):
        run(*compiler, *flags, HERE / f"{program}.c", folder / "tables.o", "-o", folder / program)
        return folder / program

    return link


@pytest.fixture(scope="module")
def dump(build):
    program = build("dump")
    return lambda spec, symbols=(): json.loads(run(program, spec.api, *symbols))


@pytest.fixture(scope="module")
def load(dump, tmp_path_factory):
    empty_headers = tmp_path_factory.mktemp("graphics")
    for header in ("GL/gl.h", "EGL/egl.h", "EGL/eglext.h"):
        (empty_headers / header).parent.mkdir(exist_ok=True)
        (empty_headers / header).touch()

    @functools.cache
    def release(name):
        spec, include, _ = RELEASES[name]
        require(include / re.search(r"<(.*?)>", spec.headers)[1])  # or the system's would stand in
        flags = [*spec.flags, f"-I{include}", f"-I{HERE}/include", f"-I{empty_headers}"]
        headers = Headers(spec.headers, flags)
        functions = {s: f for s, f in headers.functions(spec.prefix).items() if s not in CUDA_32_BIT}
        return Release(spec, flags, functions, headers.constants(spec.statuses), dump(spec, functions))

    return release


def mutations(row, type_names):
    """Every row that differs from this one in a single position, width or type, or lacks an operand."""
    for role, operand in operands(row).items():
        if role != "parent" or operand["type"] != "device":  # devices need not be named as uses
            yield {key: value for key, value in row.items() if key != role}
        for key in ("arg", "count_arg", "count_out"):
            for position in range(1, 15):
                if operand.get(key) and operand[key] != position:
                    yield {**row, role: {**operand, key: position}}
        if operand["kind"] in ("ARG", "OUT"):
            yield {**row, role: {**operand, "narrow": not operand["narrow"]}}
        if operand.get("bytes"):
            yield {**row, role: {**operand, "bytes": operand["bytes"] - 4}}
        if operand.get("type") and role != "handle":
            yield from ({**row, role: {**operand, "type": t}} for t in type_names - {operand["type"]})
    if row["type"]:
        yield from ({**row, "type": other} for other in type_names - {row["type"]})
    yield {**row, "action": "RETAINS" if row["action"] == "RELEASES" else "RELEASES"}


@each_header
def test_rows_match_the_prototypes_and_no_creator_or_release_is_missing(load, name):
    release = load(name)
    assert list(table_problems(release.spec, release.functions, release.table)) == []


@each_newest_header
def test_every_row_has_a_prototype(load, name):
    table = load(name).table
    assert {row["symbol"] for row in table["rows"]} - set(table["stems"].values()) == set()


@each_header
def test_every_status_has_its_name(load, name):
    release = load(name)
    assert len(release.constants) > 30
    assert list(status_problems(release.constants, release.table)) == []


@each_newest_header
def test_no_status_is_invented(load, name):
    release = load(name)
    assert release.table["statuses"].items() <= release.constants.items()


@each_header
def test_any_single_mistake_in_a_row_is_caught(load, name):
    release = load(name)
    type_names = {row["type"] for row in release.table["rows"]} - {""}
    tried, survivors = 0, []
    for function in release.functions.values():
        rows = rows_of(release.table, function.name)
        for index, row in enumerate(rows):
            for mutant in mutations(row, type_names):
                tried += 1
                if not any(row_problems(release.spec, function, [*rows[:index], mutant, *rows[index + 1 :]])):
                    survivors.append(mutant)
    assert tried > 1000
    assert survivors == []


@each_header
def test_any_missing_row_is_caught(load, name):
    release = load(name)
    for symbol, function in release.functions.items():
        if any(row["action"] != "USES" for row in rows_of(release.table, symbol)):
            problems = table_problems(release.spec, {symbol: function}, {**release.table, "rows": []})
            assert list(problems) == [f"{symbol} has no row"]


def test_a_wrong_or_missing_status_is_caught(load):
    release = load("opencl")
    table = copy.deepcopy(release.table)
    table["statuses"]["CL_OUT_OF_RESOURCES"] = -6
    del table["statuses"]["CL_INVALID_EVENT"]
    assert set(status_problems(release.constants, table)) == {
        "CL_OUT_OF_RESOURCES should be -5",
        "CL_INVALID_EVENT should be -58",
    }


@each_library
def test_exported_creators_and_releases_have_rows_even_without_a_header(dump, name):
    spec, _, library = RELEASES[name]
    symbols = [s for s in exports(library) if s.startswith(spec.prefix) and re.search(spec.lifecycle, s)]
    assert len(symbols) > 30
    assert [s for s, stem in dump(spec, symbols)["stems"].items() if not stem and not spec.exclusion(s)] == []


def test_opencl_calls_are_excluded_only_if_the_loader_lacks_them(load):
    exported = exports(RELEASES["opencl"][2])
    functions = load("opencl").functions.values()
    excluded = {f.name for f in functions if needs_row(OPENCL, f) and OPENCL.exclusion(f.name)}
    assert excluded & exported == {"clGetDeviceIDs"}


@each_library
def test_markers_fit_a_library_to_its_own_api_alone(dump, name):
    spec, _, library = RELEASES[name]
    defined = exports(library)
    fitting = [other.api for other in (OPENCL, HSA, HIP, CUDA) if set(dump(other)["markers"]) <= defined]
    assert fitting == [spec.api]


def test_markers_do_not_take_the_pocl_driver_for_a_loader(dump):
    assert not set(dump(OPENCL)["markers"]) <= exports(SYSTEM / "libpocl.so.2")


@each("opencl", "hip", "cuda")
def test_sizes_follow_the_real_structs_and_constants(load, build, name):
    assert " measures " in run(build("sizes", f"-D{name.upper()}", "-w", *load(name).flags))


def test_measured_extents_are_where_the_measures_read_them(load):
    def names(release, symbol, *positions):
        return [load(release).functions[symbol].at(position).name for position in positions]

    assert names("opencl", "clCreateImage2D", 4, 5) == ["image_width", "image_height"]
    assert names("opencl", "clCreateImage3D", 4, 5, 6) == ["image_width", "image_height", "image_depth"]
    assert names("hip", "hipMallocArray", 3, 4) == ["width", "height"]
    for symbol in ("hipMalloc3D", "hipMalloc3DArray", "hipMallocMipmappedArray"):
        assert names("hip", symbol, 7) == ["extent"]


@pytest.mark.parametrize(
    ("parameters", "positions"),
    [
        ("int, double, int", [1, 0, 2]),
        ("struct three, int, struct three", [7, 1, 10]),
        ("struct two, int", [1, 3]),
        ("int, int, int, int, int, struct two, int, int", [1, 2, 3, 4, 5, 7, 6, 9]),
        ("double, double, double, double, double, double, double, double, double, int", [*[0] * 8, 7, 1]),
    ],
)
def test_structs_and_doubles_are_placed_as_the_abi_says(parameters, positions):
    source = f"struct two {{ long a, b; }}; struct three {{ long a, b, c; }}; void f({parameters});"
    assert [p.position for p in Headers(source).functions("f")["f"].parameters] == positions
