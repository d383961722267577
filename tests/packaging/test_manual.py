"""The man page and the bash completion, held against --help."""

import gzip
import re
from pathlib import Path

import pytest

from artifacts import COMMANDS, PACKAGING, options_in_help
from harness import GPUTRACE, tool

MANUAL = "usr/share/man/man1/gputrace.1.gz"
IN_EVERY_COMMAND = {"-h", "--help", "--version"}
COMPLETE = """
    . /usr/share/bash-completion/bash_completion; . "$0"
    COMP_LINE=$1 COMP_POINT=${#1}; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _gputrace; printf '%s\\n' "${COMPREPLY[@]}"
"""


def complete(line):
    """What a tab offers at the end of the line. Like readline, this makes a word of each = sign."""
    words = [word for word in re.split(" |(=)", line) if word] + [""] * line.endswith(" ")
    env = ("env", f"PATH={GPUTRACE.parent}:/usr/bin:/bin")
    return set(
        tool(*env, "bash", "-c", COMPLETE, PACKAGING / "bash-completion/gputrace", line, *words).split()
    )


def source_of(unpacked):
    return gzip.decompress((unpacked / MANUAL).read_bytes()).decode().replace("\\-", "-")


def test_manual_is_well_formed(unpacked):
    tool("mandoc", "-T", "lint", "-W", "warning", unpacked / MANUAL)
    assert "@" not in source_of(unpacked)


@pytest.mark.parametrize("command", COMMANDS)
def test_manual_lists_exactly_the_options_of_help(unpacked, command):
    start = ".SH OPTIONS" if command == "trace" else f".SS gputrace {command}"
    section = re.split(r"^\.SH|^\.SS gputrace", source_of(unpacked).split(f"\n{start}\n")[1], flags=re.M)[0]
    entries = re.findall(r"^\.TP\n\\fB(.*?)\\fR.*\n\\&\S", section, re.M)
    assert {name for entry in entries for name in entry.split(", ")} == options_in_help(
        command
    ) - IN_EVERY_COMMAND


def test_manual_mentions_only_options_that_exist(unpacked):
    known = set().union(*map(options_in_help, COMMANDS))
    assert set(re.findall(r"--[a-z][a-z.-]*[a-z]", source_of(unpacked))) - {"--fast"} <= known


@pytest.mark.parametrize("command", COMMANDS)
def test_completion_offers_exactly_the_options_of_help(command):
    assert complete(" ".join(("gputrace", *COMMANDS[command], "-"))) == options_in_help(command)


def test_completion_offers_the_commands_that_help_names():
    named = set(re.findall(r"^(?:Usage:)? +gputrace ([a-z]+)", tool(GPUTRACE, "--help"), re.M))
    assert complete("gputrace ") == named == set(COMMANDS) - {"trace"}


@pytest.mark.parametrize(
    ("line", "offer"),
    [
        ("gputrace --json sam", "sample.gputrace"),
        ("gputrace --json=sam", "sample.gputrace"),
        ("gputrace report sam", "sample.gputrace"),
        ("gputrace --user nobod", "nobody"),
        ("gputrace doctor -p ", "1"),
        ("gputrace -o out --hea", "--heap"),
        ("gputrace -E A=b --heap -- clinf", "clinfo"),
        ("gputrace --json=out -- ls --almost", "--almost-all"),
        ("gputrace -d 5 ls --almost", "--almost-all"),
    ],
)
def test_completion_follows_the_place_in_the_line(line, offer):
    Path("sample.gputrace").touch()
    assert offer in complete(line)


def test_completion_offers_nothing_for_a_number():
    Path("sample.gputrace").touch()
    assert complete("gputrace --timeout ") == set()
