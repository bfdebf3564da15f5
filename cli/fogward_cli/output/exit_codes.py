"""The exit codes of the `fogward` command, besides 0."""

FAILED = 1  # an agent gave no answer, or a check or a step failed
BAD_INPUT = 2  # the command or an agent refused what it was given
INTERRUPTED = 130
