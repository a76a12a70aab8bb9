"""Say in our own words what went wrong on the Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from allograph.core.errors import UserError

CONVERTED = "If the Hub has converted it to Parquet, put `revision: refs/convert/parquet` in the card"

_TOO_MANY_REQUESTS, _SERVER_ERROR = 429, 500
_COMMON_VOICE = re.compile(r"(?i): (mozilla-foundation/common_voice\w*|(legacy-datasets/)?common_voice)$")
_WITHDRAWN = (
    "has been withdrawn from the Hub, and no access token brings it back. Download a release from the Mozilla Data "
    "Collective, unpack it, and give its folder as the corpus (see corpora/common-voice.yaml)."
)


@contextmanager
def plain_hub_errors(place: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # datasets, fsspec, Arrow and the HTTP client each raise their own kinds.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError) and error.filename:
            raise
        raise UserError(f"{place} {_WITHDRAWN if _COMMON_VOICE.search(place) else _explain(error)}") from None


def _explain(error: BaseException) -> str:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    kinds = " ".join(kind.__name__ for cause in causes for kind in type(cause).__mro__)
    message = " ".join(str(error).split())
    if "GatedRepoError" in kinds or "is a gated dataset" in message:
        return "is gated. Accept its terms on its Hub page, and put an access token in the variable HF_TOKEN."
    if "RevisionNotFoundError" in kinds:
        return "has no such revision. Correct `revision` in the card, or remove it."
    if "RepositoryNotFoundError" in kinds or "doesn't exist on the Hub" in message:
        return (
            "is not on the Hub, or is private. Check `hub` in the card; for a private one, set the variable HF_TOKEN."
        )
    if "scripts are no longer supported" in message:
        return f"has only a loading script, which is never run. {CONVERTED}; otherwise download it and give its folder."
    if configs := re.search(r"(?:BuilderConfig .* not found|Config name is missing).*?\[(.*?)\]", message):
        return f"needs one of these as `config` in the card: {configs[1].replace(chr(39), '')}."
    statuses = [getattr(getattr(cause, "response", None), "status_code", 0) for cause in causes]
    if busy := [status for status in statuses if status == _TOO_MANY_REQUESTS or status >= _SERVER_ERROR]:
        return f"cannot be read just now: the Hub keeps answering {busy[0]}. Run the same command again later."
    if re.search("ConnectionError|TransportError|OfflineModeIsEnabled|TimeoutError|LocalEntryNotFoundError", kinds):
        return (
            "cannot be reached, or the connection broke. Check the network (and that HF_HUB_OFFLINE is not set), then "
            "run the same command again. To work offline, download the data set and give its folder as the corpus."
        )
    return f"cannot be read: {message[:300]}. Check the card against the data set's Hub page."
