"""Lists the code that is generated for a plan."""

from collections.abc import Iterator

import einsmith as es


def disassemble(code: bytes, language: str) -> Iterator[str]:
    if language in ("cuda", "opencl"):
        yield from code.decode().splitlines()
        return
    try:
        import capstone
    except ImportError:
        raise RuntimeError("--asm needs Capstone: pip install 'einsmith[asm]'") from None

    if language == "aarch64":
        decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    else:
        decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.skipdata = True  # what it does not know is shown as bytes
    for address, _, mnemonic, operands in decoder.disasm_lite(code, 0):
        yield f"{address:8x}:  {mnemonic:<13} {operands}".rstrip()


def listing(plan: es.Plan, target: str) -> str:
    """An empty `target` stands for the plan's own."""
    lines = []
    for step, (kernel, language, functions) in enumerate(plan._code(target)):
        lines += ["", f"step {step}, in {language}: {kernel}"]
        for number, code in enumerate(functions):
            lines += [f"  kernel {number}, {len(code)} bytes:", *disassemble(code, language)]
    return "\n".join(lines)
