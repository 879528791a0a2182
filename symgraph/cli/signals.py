"""Makes SIGTERM and SIGHUP act as Ctrl-C does, so that workers and temporary files are removed."""

import signal
import sys
import threading
from typing import Any

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class EndingSignals:
    """Installs the handlers, for the rest of the program."""

    def __init__(self) -> None:
        self.received: int | None = None
        for number in (getattr(signal, name, None) for name in _ENDING_SIGNALS):
            if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._interrupt)
        sys.unraisablehook = self._retry_lost_interrupt

    def die_if_terminated(self) -> None:
        """After the clean-up, let the parent see which signal it was."""
        if self.received and self.received != signal.SIGINT:
            signal.signal(self.received, signal.SIG_DFL)
            signal.raise_signal(self.received)

    def _interrupt(self, number: int, _: object) -> None:
        self.received = number
        # A second signal must not cut short the clean-up after the first.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    def _retry_lost_interrupt(self, lost: Any) -> None:
        """Python prints and drops an exception in a finaliser, and imports run many of those."""
        if lost.exc_type is KeyboardInterrupt and self.received:
            threading.Timer(0.01, signal.raise_signal, [self.received]).start()
        else:
            sys.__unraisablehook__(lost)
