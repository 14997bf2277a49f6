"""The compiler's error. It stands here because the backward pass can raise it too."""


class CompileError(RuntimeError):
    """A function does something that its compiled form could not repeat.

    The message names the line, and says what to write instead.
    """
