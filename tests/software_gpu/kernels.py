"""One kernel of a PTX module as a C program, and that program compiled and loaded."""

import ctypes
import hashlib
import os
import re
import subprocess
from pathlib import Path

from tests.software_gpu import instructions
from tests.software_gpu.ptx import Instruction, Label, elements

BEFORE, AFTER = (Path(__file__).with_name(name).read_text() for name in ("machine.h", "grid.h"))
COMPILER = (
    "cc -xc - -O1 -march=native -pipe -shared -fPIC -w -fno-math-errno "
    "-fwrapv -fno-strict-aliasing -ffp-contract=off -lm"  # no arithmetic may be rearranged
)
SPECIAL_REGISTERS = {
    f"%{name}.{axis}": f"{array}[{k}]"
    for name, array in {
        "tid": "thread_index",
        "ctaid": "block_index",
        "ntid": "grid->threads",
        "nctaid": "grid->blocks",
    }.items()
    for k, axis in enumerate("xyz")
}


def compiled(module, name, cache):
    """The C function `launch` of grid.h, for this kernel."""
    # PyDLL keeps Python's lock, so launches never overlap.
    return ctypes.PyDLL(library(program(module, name), cache)).launch


def library(source, cache):
    """The path of this C program, compiled."""
    file = cache / f"{hashlib.sha256((COMPILER + source).encode()).hexdigest()}.so"
    if not file.exists():
        cache.mkdir(exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")  # another process may want it too
        subprocess.run([*COMPILER.split(), "-o", unfinished], input=source, text=True, check=True)
        unfinished.replace(file)
    return str(file)


def program(module, name):
    kernel = module.functions[name]
    addresses, shared_size = {}, 0
    parts = [BEFORE, "enum { FINISHED = -1 };"]
    for variable in [*module.variables, *kernel.variables]:
        if variable.space == "shared":
            addresses[variable.name] = str(shared_size)
            shared_size += variable.size + -variable.size % 16
        elif variable.space in ("global", "const"):
            addresses[variable.name] = f"(u64){variable.name}"
            values = ", ".join(map(_constant, variable.values))
            parts.append(f"static {_array(variable)} = {{{values}}};")
    parts += [_Function(each, addresses).as_helper() for each in _called_by(kernel, module)]
    return "\n".join([*parts, _Function(kernel, addresses).as_kernel(), AFTER])


def _called_by(function, module):
    """The device functions that it needs, each after those that it calls in turn."""
    found = {}
    for step in function.body:
        if isinstance(step, Instruction) and step.opcode == "call":
            callee = module.functions.get(_callee(step))
            if callee:
                found |= {each.name: each for each in [*_called_by(callee, module), callee]}
    return list(found.values())


def _callee(call):
    return next(operand for operand in call.operands if not operand.startswith("("))


def _array(variable):
    return f"u{variable.bits} {variable.name}[{variable.count}] __attribute__((aligned(16)))"


def _constant(text):
    """PTX writes a float as its bits in hexadecimal, after 0f or 0d."""
    return f"(u64){re.sub('^0[fd]', '0x', text).removesuffix('U')}ull"


class _Function:
    """A thread's registers and variables lie in structures, so that they can outlast a barrier."""

    def __init__(self, function, addresses):
        self.name, self.registers, self.barriers = function.name, set(), 0
        own = [each for each in function.variables if each.space in ("local", "param")]
        self.variables = {each.name: each for each in sorted(own, key=lambda each: each.size)}
        self.addresses = (
            addresses
            | {each.name: f"(u64)arguments[{k}]" for k, each in enumerate(function.parameters)}
            | {name: f"(u64)v->{name}" for name in self.variables}
        )
        self.body = "\n".join(self.lines(function.body))

    def as_kernel(self):
        return f"""
#define HAS_BARRIERS {int(self.barriers > 0)}
struct registers {self.register_fields()};
struct variables {self.variable_fields()};
INLINE int kernel(void** arguments, struct registers* r, struct variables* v, int at) {{
{self.resumption()}
{self.body}
}}"""

    def as_helper(self):
        if self.barriers:
            raise NotImplementedError(f"The software device cannot wait inside {self.name}.")
        return f"""
static int {self.name}(void** arguments) {{
struct {self.register_fields()} registers, *r = &registers;
struct {self.variable_fields()} variables, *v = &variables;
{self.resumption()}
{self.body}
}}"""

    def register_fields(self):
        return "{ " + "".join(f"u64 {name}; " for name in sorted(self.registers)) + "}"

    def variable_fields(self):
        return "{ " + "".join(f"{_array(each)}; " for each in self.variables.values()) + "}"

    def resumption(self):
        jumps = (f"if (at == {k}) goto barrier_{k};" for k in range(1, self.barriers + 1))
        return " ".join(["u64 executed = 0;", *jumps])

    def lines(self, body):
        """Instructions are counted a straight stretch at a time, just before it may be left."""
        uncounted = 0
        for step in body:
            uncounted += isinstance(step, Instruction)
            if isinstance(step, Label) or step.opcode in ("bra", "bar", "ret"):
                yield f"executed += {uncounted};"
                uncounted = 0
            if isinstance(step, Label):
                yield f"{step.name}:;"
            elif step.guard:
                yield f"if ({self.bits_of(step.guard)}) {{ {self.statement(step)} }}"
            else:
                yield self.statement(step)

    def statement(self, step):
        leave = "grid->instructions += executed; return"
        if step.opcode == "bra":
            return f"goto {step.operands[0]};"
        if step.opcode == "ret":
            return f"{leave} FINISHED;"
        if (step.opcode, *step.modifiers) == ("bar", "sync"):
            self.barriers += 1
            return f"{leave} {self.barriers}; barrier_{self.barriers}:;"
        if step.opcode == "trap" or (step.opcode == "call" and _callee(step) == "__assertfail"):
            return "__builtin_trap();"
        if step.opcode == "call":
            passed = [p for each in step.operands if each.startswith("(") for p in elements(each)]
            return f"{_callee(step)}((void*[]){{{', '.join(f'v->{p}' for p in passed)}}});"
        return instructions.translate(step, self.bits_of)

    def bits_of(self, operand):
        if known := self.addresses.get(operand) or SPECIAL_REGISTERS.get(operand):
            return known
        if operand.startswith("!"):
            return f"!{self.bits_of(operand[1:])}"
        if re.match(r"-?\d", operand):
            return _constant(operand)
        if not re.fullmatch(r"%?\w+", operand) or operand in ("%laneid", "%clock", "%clock64"):
            raise NotImplementedError(f"The software device has no register {operand}.")
        self.registers.add(name := "_" + operand.removeprefix("%"))
        return f"r->{name}"
