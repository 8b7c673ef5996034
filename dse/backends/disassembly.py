"""The machine code of a built file, read without loading it."""

import shutil
import subprocess

from dse.space.errors import MachineError

# What the linker adds to every shared library.
_STARTUP = ("deregister_tm_clones", "register_tm_clones", "__do_global_dtors_aux", "frame_dummy")


def disassemble(path: str) -> str:
    """Unlike the compiler's -S, this shows the very file that was timed, and at once."""
    tool = shutil.which("objdump") or shutil.which("llvm-objdump")
    if tool is None:
        raise MachineError("reading assembly needs objdump; install binutils")
    command = [tool, "--disassemble", "--no-show-raw-insn", "--section=.text", path]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise MachineError(f"objdump cannot read the build: {done.stderr.strip()[:200]}")
    blocks = done.stdout.partition("section .text:")[2].strip().split("\n\n")
    return "\n\n".join(b for b in blocks if not any(f"<{name}>:" in b for name in _STARTUP))
