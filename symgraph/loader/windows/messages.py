"""What an English Windows says when a load fails. It names the DLL only for a program."""

import ntpath
from dataclasses import dataclass
from enum import IntEnum

DELAY_LOAD_CODE = "0xc06d007"
"""How the code of each exception from a failed delay load begins."""


class ErrorCode(IntEnum):
    MOD_NOT_FOUND = 126
    PROC_NOT_FOUND = 127
    BAD_EXE_FORMAT = 193
    DLL_INIT_FAILED = 1114


_TEXTS = {
    ErrorCode.MOD_NOT_FOUND: "The specified module could not be found",
    ErrorCode.PROC_NOT_FOUND: "The specified procedure could not be found",
    ErrorCode.BAD_EXE_FORMAT: "%1 is not a valid Win32 application",
    ErrorCode.DLL_INIT_FAILED: "A dynamic link library (DLL) initialization routine failed",
}
_AT_START = {
    ErrorCode.MOD_NOT_FOUND: "The code execution cannot proceed because {} was not found.",
    ErrorCode.PROC_NOT_FOUND: "The procedure entry point {} could not be located.",
    ErrorCode.BAD_EXE_FORMAT: "The application was unable to start correctly (0xc000007b).",
    ErrorCode.DLL_INIT_FAILED: "The application was unable to start correctly (0xc0000142).",
}


@dataclass(frozen=True)
class WindowsMessages:
    """The messages of one load."""

    opened: str | None
    """The name that Python was asked to load, or None while a program starts."""

    @property
    def module(self) -> str | None:
        """The extension module's name, if this is an import and not a call of ctypes."""
        name = ntpath.basename(self.opened or "")
        return name.partition(".")[0] if name.lower().endswith(".pyd") else None

    def of(self, error: ErrorCode, culprit: str) -> str:
        if self.opened is None:
            return _AT_START[error].format(culprit)
        if self.module is not None:
            return f"DLL load failed while importing {self.module}: {_TEXTS[error]}."
        if error is ErrorCode.MOD_NOT_FOUND:
            return (
                f"Could not find module '{self.opened}' (or one of its dependencies). "
                "Try using the full path with constructor syntax."
            )
        return f"[WinError {error.value}] {_TEXTS[error]}"


def delayed(error: ErrorCode, culprit: str) -> str:
    """The exception that the delay-load helper raises at the first call."""
    return f"Windows fatal exception: code {0xC06D0000 + error:#x} ({culprit})"
