"""Spells a user's names and text in C, CMake and Python, so that they never become code."""

import keyword
import re
from collections.abc import Iterable

from dse.space.records import identifier

# The words of C and C++, and the macros of common headers and compilers that a name could meet.
_C_WORDS = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum errno explicit export extern false float for
    friend goto i386 if imaginary inline int linux long math_errhandling mutable namespace new noexcept
    noreturn not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires restrict return short signed sizeof static static_assert static_cast stderr stdin stdout struct
    switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unix
    unsigned using virtual void volatile while xor xor_eq BUFSIZ EOF HELPER I INFINITY MAXFLOAT NAN
    NULL
"""
_C_RESERVED = re.compile(
    "|".join([*_C_WORDS.split(), r"\w+_t", r"[A-Z0-9_]+_(MAX|MIN|WIDTH)", r"(M|FP|HUGE|MATH)_[A-Z0-9]\w*"])
)


class Names:
    """Hands out identifiers that differ from each other and from those taken at the start."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, wanted: object) -> str:
        name = identifier(wanted)
        name = name if name[:1].isalpha() or name[:1] == "_" else f"_{name}"
        while name in self._taken or keyword.iskeyword(name) or name == "__debug__":
            name += "_"
        self._taken.add(name)
        return name

    def claim_in_c(self, wanted: object) -> str:
        name = identifier(wanted)
        name = f"x{name}" if re.match(r"_[A-Z_]|[0-9]|$", name) else name  # C keeps _X and __x for itself
        name += "_" * bool(_C_RESERVED.fullmatch(name))
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def c_string(text: object) -> str:
    """Question marks are escaped too, since two of them may start a trigraph."""
    escapes = {ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?"}
    pieces = (escapes.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in str(text).encode())
    return f'"{"".join(pieces)}"'


def comment(text: object) -> str:
    """Text that can end neither a comment nor a docstring, in any of the three languages."""
    return re.sub(r'[^ -~]|[\\?"]|\*(?=/)|(?<=/)\*', "_", str(text))


def cmake_text(text: str) -> str:
    """For use between double quotes, in a list of options or sources."""
    text = re.sub(r'([\\"$])', r"\\\1", text)
    return text.replace("\\$<", "$<1:$><").replace(";", "\\;")
