"""Holds rows against prototypes. Each function yields what is wrong, as sentences."""

import re

SIZE_NAME = r"(pipe_packet_)?size|sizeBytes|bytesize|len|p?[Pp]itch"
TIMES_NAME = r"[Hh]eight|pipe_max_packets"
CREATING = ("CREATES", "ACQUIRES")
# The program chooses these handles' values, so their creators take them as arguments.
NAMED_BY_CALLER = {"registered-memory", "locked-memory", "mapping", "primary-context"}
WITHOUT_HANDLE = {
    r"hsa_init": "STARTS",
    r"hsa_shut_down": "SHUTS_DOWN",
    r"Reset": "RESETS",
    r"GetExtensionFunctionAddress": "LOOKS_UP",
    r"Init$|CtxPopCurrent|signal_wait_|clEnqueue(Barrier|WaitForEvents)$": "USES",
}


def operands(row):
    return {role: value for role, value in row.items() if isinstance(value, dict)}


def spellings(spec, function, handle_type):
    """The C types that a handle of this type can have in this function."""
    if handle_type in spec.c_types:
        return spec.c_types[handle_type].split()
    for pattern, (name, c_types) in spec.by_symbol.items():
        if re.search(pattern, function.name):
            return c_types.split() if name == handle_type else []
    return []


def pointers_to(c_types):
    return [c_type + "*" for c_type in c_types]


def known_types(spec):
    return [c_type for c_types in spec.c_types.values() for c_type in c_types.split()]


def needs_row(spec, function):
    """Whether its name or its types suggest that the function begins or ends a handle's life."""
    handles = known_types(spec)
    return (
        re.search(spec.lifecycle, function.name)
        or function.returns in handles
        or any(p.type in pointers_to(handles) and not p.const for p in function.parameters)
    )


def is_count(parameter):
    return parameter is not None and parameter.size == 4 and parameter.name.startswith("num_")


def holds_handles(function, operand, c_types):
    """Whether the operand names a parameter or result of one of the types, at the right width."""
    kind, parameter = operand["kind"], function.at(operand["arg"])
    if kind == "RESULT":
        return function.returns in c_types
    if parameter is None:
        return False
    if kind == "ARG":
        return parameter.type in c_types and parameter.size == (4 if operand["narrow"] else 8)
    if parameter.type not in pointers_to(c_types) or operand["narrow"]:
        return False
    if kind == "OUT":
        return not parameter.const
    if operand["count_arg"] != operand["arg"] - 1 or not is_count(function.at(operand["count_arg"])):
        return False
    if kind == "LIST":
        return True
    filled = function.at(operand["count_out"])
    return not parameter.const and filled is not None and filled.pointee_size == 4 and "num_" in filled.name


def is_number(function, operand, name):
    parameter = function.at(operand["arg"])
    if parameter is None or not re.fullmatch(name, parameter.name):
        return False
    size = parameter.pointee_size if operand["kind"] == "OUT" else parameter.size
    return size == (4 if operand["narrow"] else 8) and parameter.type.endswith("*") == (
        operand["kind"] == "OUT"
    )


def handle_is_right(spec, function, row):
    handle, c_types = row["handle"], spellings(spec, function, row["type"])
    is_passed_in = row["action"] not in CREATING or row["type"] in NAMED_BY_CALLER
    if is_passed_in != (handle["kind"] in ("ARG", "LIST")) or not holds_handles(function, handle, c_types):
        return False
    # Where void* makes the type ambiguous, the handle is the first such parameter.
    chosen = function.at(handle["arg"]) if handle["arg"] else None
    return chosen is None or chosen is next(
        p for p in function.parameters if (p.type, p.const) == (chosen.type, chosen.const)
    )


def peek_is_right(function, role, peek):
    parameter = function.at(peek["arg"])
    if parameter is None:
        return False
    if peek["bytes"] == 0:
        return parameter.type == "char*"
    layout = (
        r"cl_image_desc" if role == "peek1" else r"cl_image_format|ChannelFormatDesc|ARRAY(3D)?_DESCRIPTOR"
    )
    return re.search(layout, parameter.type) and parameter.pointee_size == peek["bytes"]


def operand_is_right(spec, function, row, role):
    operand = row[role]
    if role == "handle":
        return handle_is_right(spec, function, row)
    if role == "alias":
        return holds_handles(function, operand, spec.c_types["context"].split())
    if role == "status":
        if operand["kind"] == "RESULT":
            return not any(p.name == "errcode_ret" for p in function.parameters)
        return is_number(function, operand, "errcode_ret")
    if role in ("bytes", "times"):
        return is_number(function, operand, SIZE_NAME if role == "bytes" else TIMES_NAME)
    if role.startswith("peek"):
        return peek_is_right(function, role, operand)
    return holds_handles(function, operand, spellings(spec, function, operand["type"]))


def expected_actions(spec, function):
    for pattern, action in WITHOUT_HANDLE.items():
        if re.search(pattern, function.name):
            return [{action}]
    if function.name == "clEnqueueSVMFree":
        return [{"CREATES"}, {"RELEASES"}]
    if re.search(spec.releases, function.name):
        return [{"RELEASES"}]
    if function.name.startswith("clRetain"):
        return [{"RETAINS"}]
    if re.search(r"[Rr]etain|[Aa]ttach|lock", function.name):
        return [{"ACQUIRES"}]
    return [set(CREATING) if needs_row(spec, function) else {"USES"}]


def needs_size(spec, function, row):
    names = [p.name for p in function.parameters]
    if row["action"] == "RELEASES":
        return row["type"] == "mapping"  # one call unmaps a whole range
    holds_bytes = row["type"] in ("mem", "svm", "physical-memory", "array", "mipmapped-array") or (
        row["type"] not in spec.c_types
    )
    described = re.search(r"clCreateImage|Malloc3D|Malloc\w*Array|Array(3D)?Create", function.name)
    sized = described or any(re.fullmatch(SIZE_NAME, name) for name in names)
    return row["action"] in CREATING and holds_bytes and bool(sized)


def omissions(spec, function, rows):
    row = rows[0]
    if needs_size(spec, function, row) != ("bytes" in row or bool(row["measured"])):
        yield "has a size without a use for one, or lacks one"
    if (
        "bytes" in row
        and "times" not in row
        and any(re.fullmatch(TIMES_NAME, p.name) for p in function.parameters)
    ):
        yield "lacks the size's second factor"
    if row["action"] in CREATING and ("status" in row) == (function.returns == spec.status_type):
        yield f"has the wrong kind of status for its result, {function.returns}"
    if ("alias" in row) != (function.name == "cuDevicePrimaryCtxRetain"):
        yield "needs an alias if, and only if, it names a context by its device"
    if any(("handle" in each) != bool(each["type"]) for each in rows):
        yield "needs both a handle and its type, or neither"

    # Root devices are never released, and void* need not be a handle.
    tracked = set(known_types(spec)) - {"cl_device_id", "void*"}
    covered = {operand["arg"] for each in rows for operand in operands(each).values()}
    for parameter in function.parameters:
        is_list = parameter.const and parameter.type in ("cl_event*", "cl_program*", "hsa_signal_t*")
        is_layout = re.search(r"cl_image_|ChannelFormatDesc|ARRAY(3D)?_DESCRIPTOR|^char\*", parameter.type)
        is_peeked = is_layout and (row["measured"] or row["action"] == "LOOKS_UP")
        if (parameter.type in tracked or is_list or is_peeked) and parameter.position not in covered:
            yield f"ignores its parameter {parameter.name}"


def row_problems(spec, function, rows):
    """What is wrong with the rows that the function takes."""
    expected = expected_actions(spec, function)
    if len(rows) != len(expected) or any(r["action"] not in e for r, e in zip(rows, expected, strict=True)):
        yield f"{function.name} should be {expected}"
        return
    for row in rows:
        for role in operands(row):
            if not operand_is_right(spec, function, row, role):
                yield f"{function.name} has a wrong {role}: {row[role]}"
    for omission in omissions(spec, function, rows):
        yield f"{function.name} {omission}"


def rows_of(table, symbol):
    return [row for row in table["rows"] if row["symbol"] == table["stems"][symbol]]


def table_problems(spec, functions, table):
    for function in functions.values():
        rows, exclusion = rows_of(table, function.name), spec.exclusion(function.name)
        if rows and exclusion:
            yield f"{function.name} has a row, and is also excluded by {exclusion}"
        elif rows:
            yield from row_problems(spec, function, rows)
        elif needs_row(spec, function) and not exclusion:
            yield f"{function.name} has no row"


def status_problems(constants, table):
    """Codes that the table lacks or misnames. It may hold more, from a newer release."""
    for name, code in constants.items():
        aliases = [other for other, value in constants.items() if value == code]
        if table["statuses"].get(name, code) != code or not any(a in table["statuses"] for a in aliases):
            yield f"{name} should be {code}"
