"""From a numba-dpex kernel to SPIR-V and PTX."""

import functools
import re
import subprocess
from collections import namedtuple
from typing import Any

import dpcpp_llvm_spirv
import llvmlite.binding as llvm
import numpy as np
from numba import types
from numba_dpex.core.types.kernel_api.index_space_ids import NdItemType
from numba_dpex.core.types.kernel_api.local_accessor import LocalAccessorType
from numba_dpex.kernel_api_impl.spirv import spirv_generator

from ..abi.loads import Hook
from ..abi.records import Interface, Switches, shape_of
from ..abi.tasks import ENTRY
from .control import SWITCH_BUILTIN

REGISTER_KINDS = {"i32": "r", "i64": "l", "float": "f", "double": "d"}
SCRATCH_TYPE = "i64 addrspace(3)*"
OP_NAME = 5
SWITCH_CALL = rf"call spir_func i32 @{SWITCH_BUILTIN}\(i32 (\d+), i32 0\).*"
PTX_REGISTERS = {"LocalInvocationId": "tid", "WorkgroupSize": "ntid", "WorkgroupId": "ctaid"}

# numba-dpex's own SPIR-V does not validate, so the time to make it is saved.
spirv_generator.llvm_to_spirv = lambda *_: b""
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


def _builtin(name: str) -> str:
    return f"@_Z{len(name)}{name}i"


def _numba_type(shape: Any) -> types.Type:
    if shape is None:
        return types.int64
    return types.BaseTuple.from_types(list(map(_numba_type, shape)), type(shape))


@functools.cache
def _arguments_type(record: Any) -> types.Type:
    """The device puts two words of its own before those of the plan."""
    fields = "table", "first_group", *record._fields
    whole: Any = namedtuple(record.__name__, fields)  # type: ignore[misc]
    return _numba_type(whole._make((None, None, *shape_of(record))))


def _check_switches(text: str, interface: Interface) -> None:
    known = Switches(record() for record in interface.switches).by_number()
    if any(int(number) not in known for number in re.findall(SWITCH_CALL, text)):
        names = ", ".join(record.__name__ for record in interface.switches)
        raise TypeError(f"the kernel reads a switch that is in none of its records: {names}")


def kernel_ir(kernel: Any, interface: Interface) -> str:
    """LLVM IR with the kernel as the function `body`, and index builtins as calls.

    Numba's environment globals fail spirv-val, and builtins read as vector globals crash ocloc.
    """
    words = _arguments_type(interface.arguments)
    signature = types.void(NdItemType(1), LocalAccessorType(1, types.int64), words)
    result = kernel.get_compile_result(signature)
    module = llvm.parse_assembly(str(result.library.final_module))
    # With no native sizes named, LLVM makes integers of 4 bits and the like, which SPIR-V lacks.
    module.data_layout += "-n8:16:32:64"
    module.get_function(result.kernel_device_ir_module.kernel_name).name = "body"
    for function in module.functions:
        if not function.is_declaration and function.name != "body":
            function.linkage = "internal"
    text = str(_tidy(module))
    _check_switches(text, interface)
    text = re.sub(r"^@_ZN08NumbaEnv.*\n|^.*@llvm\.assume.*\n", "", text, flags=re.M)
    text = re.sub(
        r"(%\S+) = load <3 x i64>, .* @(__spirv_BuiltIn\w+),.*",
        lambda match: (
            f"{match[1]}.x = call spir_func i64 {_builtin(match[2])}(i32 0)\n"
            f"{match[1]} = insertelement <3 x i64> undef, i64 {match[1]}.x, i32 0"
        ),
        text,
    )
    text = re.sub(
        r"^@(__spirv_BuiltIn\w+) .*",
        lambda match: f"declare spir_func i64 {_builtin(match[1])}(i32) nounwind readnone",
        text,
        flags=re.M,
    )
    return re.sub(
        r"define spir_kernel void @body(\(.*\)) .*{",
        r"define internal spir_func void @body\1 alwaysinline {",
        text,
    )


def _tidy(module: llvm.ModuleRef) -> llvm.ModuleRef:
    """Strip Numba's scaffolding. Real optimisation is the driver's, once switches are set."""
    passes = llvm.ModulePassManager()
    passes.add_function_inlining_pass(0)
    for _ in range(2):
        passes.add_sroa_pass()
        passes.add_sccp_pass()
        passes.add_instruction_combining_pass()
        passes.add_cfg_simplification_pass()
        passes.add_gvn_pass()
    passes.add_aggressive_dead_code_elimination_pass()
    passes.add_dead_arg_elimination_pass()
    passes.add_global_dce_pass()
    passes.run(module)
    return module


def _entry(text: str, convention: str, parameters: str, scratch: str, metadata: str = "") -> str:
    """A kernel that calls `body`. Of a local accessor's five arguments, only the data is used.

    The words travel as one structure, since each argument adds to the cost of a launch.
    """
    (signature,) = re.findall(r"^define .* @body\((.*)\) alwaysinline", text, flags=re.M)
    names = [f"word{place}" for place in range(len(re.findall(r" %", signature)) - 5)]
    unpack = "".join(
        f"%{name}.at = getelementptr %Words, %Words* %words, i32 0, i32 {place}\n"
        f"%{name} = load i64, i64* %{name}.at\n"
        for place, name in enumerate(names)
    )
    words = ", ".join(f"i64 %{name}" for name in names)
    return f"""%Words = type {{{", ".join(["i64"] * len(names))}}}
define {convention} void @{ENTRY}(%Words* byval(%Words) align 8 %words{parameters}){metadata} {{
{unpack}
call spir_func void @body(i64 0, i64 8, {SCRATCH_TYPE} {scratch}, i64 0, i64 8, {words})
ret void
}}
"""


def spirv(text: str) -> bytes:
    # This tells the CPU runtime that the kernel is vectorised already.
    hint = " !vec_type_hint !{<8 x float> undef, i32 0}"
    text += _entry(text, "spir_kernel", f", {SCRATCH_TYPE} %local", "%local", hint)
    module = _tidy(llvm.parse_assembly(text))
    text = re.sub(r"(%\S+) = select i1 (\S+), (<(\d+) x .*)", _select_by_lane, str(module))
    module = llvm.parse_assembly(text.replace("noinline", "alwaysinline"))
    module.verify()
    translator = [
        dpcpp_llvm_spirv.get_llvm_spirv_path(),
        "--spirv-max-version=1.2",
        "--spirv-allow-unknown-intrinsics=llvm.prefetch",
    ]
    done = subprocess.run([*translator, "-o", "-"], input=module.as_bitcode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"llvm-spirv failed: {done.stderr.decode()}")
    return _without_names(done.stdout)


def _select_by_lane(match: re.Match[str]) -> str:
    """Before SPIR-V 1.4, a select between vectors needs a vector of conditions."""
    result, condition, choices, width = match.groups()
    flags, name = f"<{width} x i1>", "%lanes." + result[1:].strip('"')
    return (
        f"{name}.0 = insertelement {flags} undef, i1 {condition}, i32 0\n"
        f"{name} = shufflevector {flags} {name}.0, {flags} undef, <{width} x i32> zeroinitializer\n"
        f"{result} = select {flags} {name}, {choices}"
    )


def _without_names(binary: bytes) -> bytes:
    """Strip the names, which are most of a module's bytes and differ between builds."""
    words = np.frombuffer(binary, "<u4").tolist()
    kept, start = words[:5], 5
    while start < len(words):
        length, opcode = divmod(words[start], 1 << 16)
        if opcode != OP_NAME:
            kept += words[start : start + length]
        start += length
    return np.array(kept, "<u4").tobytes()


def _marked_hook(match: re.Match[str]) -> str:
    """PTX has no functions left after inlining, so a hook is a line that names its registers."""
    returned, name, parameters = match.groups()
    hook, words = Hook.named(name), range(parameters.count("i64"))
    lane = returned.replace("<", " ").replace(">", " ").replace(",", " ").split()[-2]
    count, kind = hook.count * hook.width, REGISTER_KINDS[lane]
    flat, inputs = "{" + ", ".join([lane] * count) + "}", ", ".join(f"i64 %w{n}" for n in words)
    marker = " ".join([name, *(f"${n}" for n in range(count + len(words)))])
    registers = ",".join([f"={kind}"] * count + ["l"] * len(words))
    assembly = f'asm sideeffect "{marker};", "{registers}"'
    lines = [f"%all = call {flat if count > 1 else lane} {assembly}({inputs})"]
    tile, packet_type = "undef", lane if hook.width == 1 else f"<{hook.width} x {lane}>"
    for place in range(hook.count):
        packet = "undef" if count > 1 else "%all"
        for n in range(place * hook.width, (place + 1) * hook.width) if count > 1 else ():
            lines.append(f"%v{n} = extractvalue {flat} %all, {n}")
            if hook.width > 1:
                spot = f"{lane} %v{n}, i32 {n % hook.width}"
                lines.append(f"%p{n} = insertelement {packet_type} {packet}, {spot}")
            packet = f"%p{n}" if hook.width > 1 else f"%v{n}"
        lines.append(f"%t{place} = insertvalue {returned} {tile}, {packet_type} {packet}, {place}")
        tile = f"%t{place}"
    body = "\n".join([*lines, f"ret {returned} {tile}"])
    return f"define internal {returned} @{name}({inputs}) alwaysinline {{\n{body}\n}}"


def _signed_field(match: re.Match[str]) -> str:
    """LLVM 14 takes a masked arithmetic shift for a bit field, and loses the sign's copies."""
    size, result, word, start, length = match.groups()
    if int(start) + int(length) <= int(size):
        return match[0]
    mask = (1 << int(length)) - 1
    return f"shr.s{size} {result}, {word}, {start};\nand.b{size} {result}, {result}, {mask};"


def ptx(text: str) -> bytes:
    """SPIR and NVPTX number global and local memory alike, so only builtins differ."""
    text = re.sub(r"^(target |declare .*__spirv_|.*@llvm\.prefetch).*\n", "", text, flags=re.M)
    text = re.sub(
        SWITCH_CALL,
        r'call i32 asm "mov.u32 $0, SWITCH_\1_;", "=r"() nounwind readnone',
        text,
    )
    text = re.sub(r"^declare spir_func ({.*}) @(hook\S+)\((.*)\).*", _marked_hook, text, flags=re.M)
    text += "@local = external addrspace(3) global [0 x i64], align 16\n"
    local = "getelementptr ([0 x i64], [0 x i64] addrspace(3)* @local, i64 0, i64 0)"
    text += _entry(text, "ptx_kernel", "", local)
    for builtin, register in PTX_REGISTERS.items():
        read = f"@llvm.nvvm.read.ptx.sreg.{register}.x()"
        text += f"""declare i32 {read}
define internal i64 {_builtin("__spirv_BuiltIn" + builtin)}(i32) alwaysinline {{
  %narrow = call i32 {read}
  %wide = zext i32 %narrow to i64
  ret i64 %wide
}}
"""
    text += """declare void @llvm.nvvm.barrier0()
define internal void @_Z22__spirv_ControlBarrierjjj(i32, i32, i32) alwaysinline convergent {
  call void @llvm.nvvm.barrier0()
  ret void
}
"""
    triple = "nvptx64-nvidia-cuda"
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu="sm_75", opt=2)
    module = llvm.parse_assembly(text.replace("spir_func", "").replace("noinline", "alwaysinline"))
    module.triple, module.data_layout = triple, str(machine.target_data)
    assembly = machine.emit_assembly(_tidy(module))
    assembly = re.sub(r"bfe\.u(32|64)\s+(\S+), (\S+), (\d+), (\d+);", _signed_field, assembly)
    return re.sub(r"//.*|(?<=\s)[ \t]+", "", assembly).encode()
