"""Functions and constants of C headers as clang sees them, with arguments placed by the x86-64 SysV ABI."""

import json
import re
import subprocess
from dataclasses import dataclass

REGISTERS = 6
FLOAT_REGISTERS = 8
REAL_CLASS = 8  # from __builtin_classify_type


@dataclass
class Parameter:
    name: str
    type: str  # without qualifiers or spaces, as "cl_event*"
    const: bool
    size: int
    pointee_size: int  # 0 unless it points to a complete type
    position: int  # as in struct operand; 0 in a floating-point register


@dataclass
class Function:
    name: str
    returns: str
    parameters: list

    def at(self, position):
        return next((p for p in self.parameters if p.position == position), None)


def clang(source, *flags):
    result = subprocess.run(["clang", "-xc", "-w", *flags, "-"], input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def walk(node, kind):
    if node.get("kind") == kind:
        yield node
    for child in node.get("inner", []):
        yield from walk(child, kind)


def syntax_tree(source, *flags):
    return json.loads(clang(source, "-fsyntax-only", "-Xclang", "-ast-dump=json", *flags))


def evaluate(source, flags, expressions):
    """The value of each constant expression, by its text."""
    expressions = sorted(set(expressions))
    items = "".join(f"value_{i} = ({text}),\n" for i, text in enumerate(expressions))
    tree = syntax_tree(
        f"{source}\nenum evaluated {{{items}}};", "-Xclang", "-ast-dump-filter=evaluated", *flags
    )
    values = [int(next(walk(item, "ConstantExpr"))["value"]) for item in walk(tree, "EnumConstantDecl")]
    return dict(zip(expressions, values, strict=True))


def plain(spelling):
    return re.sub(r"\b(const|volatile|restrict|struct|enum)\b|\s", "", spelling)


def pointee(spelling):
    """What a pointer points to, if that is a type whose size a row may depend on."""
    sized = re.search(r"(int|size_t|\*|format|desc|Desc|DESCRIPTOR(_v1)?)\*$", plain(spelling))
    return spelling.removesuffix("*") if sized and spelling.endswith("*") else None


def place(arguments):
    """Positions for (size, class) pairs. Structs of up to two words are taken to hold integers."""
    positions, register, floats, stack = [], 1, 0, REGISTERS + 1
    for size, type_class in arguments:
        words = (size + 7) // 8
        if type_class == REAL_CLASS and size <= 8 and floats < FLOAT_REGISTERS:
            floats += 1
            positions.append(0)
        elif type_class != REAL_CLASS and words <= 2 and register + words - 1 <= REGISTERS:
            positions.append(register)
            register += words
        else:
            positions.append(stack)
            stack += words
    return positions


class Headers:
    def __init__(self, source, flags=()):
        self.source, self.flags = source, flags
        self.tree = syntax_tree(source, *flags)
        self.declarations = {
            node["name"]: node
            for node in walk(self.tree, "FunctionDecl")
            if node.get("storageClass") != "static"
        }

    def functions(self, prefix):
        """Every function whose name starts with the prefix, by name."""
        found = {name: node for name, node in self.declarations.items() if name.startswith(prefix)}
        types = {p["type"]["qualType"] for node in found.values() for p in walk(node, "ParmVarDecl")}
        questions = [f"sizeof({t})" for t in types | {pointee(t) for t in types} if t]
        questions += [f"__builtin_classify_type(*(__typeof__({t}) *)0)" for t in types]
        answers = evaluate(self.source, self.flags, questions)
        return {name: self.function(node, answers) for name, node in found.items()}

    def function(self, node, answers):
        declared = [(p.get("name", ""), p["type"]["qualType"]) for p in walk(node, "ParmVarDecl")]
        shapes = [
            (answers[f"sizeof({t})"], answers[f"__builtin_classify_type(*(__typeof__({t}) *)0)"])
            for _, t in declared
        ]
        parameters = [
            Parameter(
                name, plain(t), t.startswith("const "), size, answers.get(f"sizeof({pointee(t)})", 0), at
            )
            for (name, t), (size, _), at in zip(declared, shapes, place(shapes), strict=True)
        ]
        return Function(node["name"], plain(node["type"]["qualType"].split("(")[0]), parameters)

    def constants(self, pattern):
        """Enumerators whose name matches, and macros whose line `NAME VALUE` does."""
        names = [node["name"] for node in walk(self.tree, "EnumConstantDecl")]
        lines = re.findall(r"^#define (.*)", clang(self.source, "-E", "-dM", *self.flags), re.M)
        matches = [text.split()[0] for text in names + lines if re.fullmatch(pattern, text)]
        return evaluate(self.source, self.flags, matches)
