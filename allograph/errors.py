"""The one exception that users see, and its way to the terminal."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """Something the user can put right. The message names the place, the cause and the way out."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the program with a message instead of a traceback when the fault is not a bug of ours."""
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            place = f" while writing {error.filename}" if error.filename else ""
            sys.exit(
                f"Error: The disk is full{place}. Free some space (`allograph cache` and `dvc gc -w` can help), "
                "then run the same command again."
            )
        if isinstance(error, PermissionError) and error.filename:
            sys.exit(f"Error: {error.filename}: permission denied. Check the owner and mode of that path.")
        raise
