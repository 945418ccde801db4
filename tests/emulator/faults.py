"""Why the emulator stops. The scheduler adds the instruction and its address."""


class EmulatorError(Exception):
    """The code did what a card would not allow, or what the emulator cannot vouch for."""


class UnknownError(EmulatorError):
    """An opcode, operand or modifier whose meaning the emulator does not know."""


class BoundsError(EmulatorError):
    """An access outside an allocation, the kernel's LDS or its registers."""


class RaceError(EmulatorError):
    """An access to LDS whose result depends on the order in which waves run."""


class WaitError(EmulatorError):
    """Something was used while a memory operation on it might still be under way."""
