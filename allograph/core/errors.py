"""The one exception that users see, and its way to the terminal."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class UserError(ValueError):
    """Something the user can put right. The message names the place, the cause and the way out."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the program with a message instead of a traceback when the fault is not a bug of ours."""
    try:
        yield
        sys.stdout.flush()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(141)
    except OSError as error:
        if error.errno in DISK_FULL:
            # A failed copy has two names, and the second is the one being written.
            written = error.filename2 or error.filename
            place = f" while writing {written}" if written else ""
            sys.exit(
                f"Error: The disk is full{place}. Free some space (`allograph cache --clear` can help), "
                "then run the same command again."
            )
        if isinstance(error, PermissionError) and error.filename:
            sys.exit(f"Error: {error.filename}: permission denied. Check the owner and mode of that path.")
        if error.errno == errno.ENAMETOOLONG:
            sys.exit(f"Error: {str(error.filename)[:80]}... is too long to be a file's name. Check that path.")
        raise
