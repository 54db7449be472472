from tests.terminal import commands_in_process, terminal  # noqa: F401
