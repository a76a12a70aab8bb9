"""The files of a data set on the Hub or in a clone, fetched once into the cache, and the Hub's errors in our words."""

import io
import itertools
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from allograph.core import cache
from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.storage import digest, record_commit, recorded_commit, replacing, write_bytes
from allograph.corpus.card import Card
from allograph.corpus.files import AudioFolder, is_audio, walk

CACHE_KIND = "datasets"

_PIECE_BYTES = 1 << 23
_ZIP_BUFFER_BYTES = 1 << 18
_BYTES_BETWEEN_NOTES = 250_000_000

CONVERTED = "If the Hub has converted it to Parquet, put `revision: refs/convert/parquet` in the card"

_TOO_MANY_REQUESTS, _SERVER_ERROR = 429, 500
_COMMON_VOICE = re.compile(r"(?i): (mozilla-foundation/common_voice\w*|(legacy-datasets/)?common_voice)$")
_WITHDRAWN = (
    "has been withdrawn from the Hub, and no access token brings it back. Download a release from the Mozilla Data "
    "Collective, unpack it, and give its folder as the corpus (see corpora/common-voice.yaml)."
)


def in_words(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


class Clone:
    is_public = False
    commit = None

    def __init__(self, folder: Path, place: str) -> None:
        self.name, self.place = str(folder.resolve()), place
        self.root = f"{self.name}/"
        self.paths = [
            (parent / name).relative_to(folder).as_posix() for parent, names in walk(folder) for name in names
        ]
        self._audio = AudioFolder(folder)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with plain_hub_errors(self.place), Path(self.name, path).open("rb") as file:
            yield file

    def fetch(self, audio: str) -> Path:
        return self._audio.fetch(audio)


class Repository:
    """One commit of a data set."""

    def __init__(self, card: Card, scratch: Path, place: str) -> None:
        import datasets
        from huggingface_hub import HfApi, HfFileSystem

        self.title, self.name, self.place = card.hub or "", f"hf://datasets/{card.hub}", place
        revision = recorded_commit(self.name, card.revision) or card.revision
        with plain_hub_errors(place):
            about = HfApi(endpoint=datasets.config.HF_ENDPOINT).dataset_info(self.title, revision=revision)
        record_commit(self.name, card.revision, about.sha or "")
        # A gated set is open only to those who have accepted its terms.
        self.commit, self.is_public = about.sha, not (about.private or about.gated)
        self.root = f"{self.name}@{self.commit}/"
        self.paths = [sibling.rfilename for sibling in about.siblings or ()]
        self._hub = HfFileSystem(endpoint=datasets.config.HF_ENDPOINT)
        self._kept = cache.entry(CACHE_KIND, digest(self.title, self.commit))
        cache.trim(CACHE_KIND)
        self._scratch = Path(tempfile.mkdtemp(dir=scratch))
        self._numbers = itertools.count()
        self._fetched = 0

    def kept(self) -> str:
        return (
            f"What is fetched is kept in {self._kept.parent}; {in_words(cache.size_of(self._kept))} is there already."
        )

    def size(self, path: str) -> int:
        with plain_hub_errors(self.place):
            return int(self._hub.info(self.root + path)["size"])

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with plain_hub_errors(self.place):
            yield _RemoteFile(self.size(path), lambda start, end: self._piece(path, start, end))  # type: ignore[misc]

    def fetch_whole(self, path: str) -> Path:
        target = self._kept / (digest(path) + "".join(Path(path).suffixes[-2:]))
        if not target.exists():
            size = self.size(path)
            with plain_hub_errors(self.place), replacing(target) as temporary, temporary.open("wb") as file:
                for start in range(0, size, _PIECE_BYTES):
                    file.write(self._download(path, start, min(start + _PIECE_BYTES, size)))
        return target

    def fetch(self, audio: str) -> Path:
        """Audio that a table links to. Links that lead outside the data set are not followed."""
        member, _, url = audio.rpartition("::")
        path = url.removeprefix(self.root)
        suffix = Path(member or url).suffix if is_audio(member or url) else ""
        target = self._scratch / f"{next(self._numbers)}{suffix}"
        is_inside = not re.search(r"://|^/|(^|/)\.\.(/|$)", path) and re.fullmatch(r"(zip://[^:]*)?", member)
        if not is_inside or not self._is_file(path):
            return target
        if not member:
            return self.fetch_whole(path)
        with (
            self.open(path) as file,
            zipfile.ZipFile(io.BufferedReader(file, _ZIP_BUFFER_BYTES)) as archive,  # type: ignore[type-var]
            suppress(KeyError),
            archive.open(member.removeprefix("zip://")) as source,
            target.open("wb") as copy,
        ):
            shutil.copyfileobj(source, copy)
        return target

    def _is_file(self, path: str) -> bool:
        # HfFileSystem.exists takes any failure for "no", and an outage would pass for missing audio.
        with plain_hub_errors(self.place), suppress(FileNotFoundError):
            return bool(self._hub.info(self.root + path)["type"] == "file")
        return False

    def _piece(self, path: str, start: int, end: int) -> bytes:
        """Parquet's readers ask for the same ranges each time, so each range is kept as it was asked for."""
        piece = self._kept / f"{digest(path)}-{start}-{end}"
        if piece.is_file() and piece.stat().st_size == end - start:
            return piece.read_bytes()
        content = self._download(path, start, end)
        write_bytes(piece, content)
        return content

    def _download(self, path: str, start: int, end: int) -> bytes:
        # Reading ahead would download audio along with every piece of text.
        with self._hub.open(self.root + path, "rb", cache_type="none") as file:
            file.seek(start)
            content: bytes = file.read(end - start)
        if len(content) != end - start:
            raise ConnectionError(f"{len(content)} of {end - start} bytes came")
        before, self._fetched = self._fetched, self._fetched + len(content)
        if self._fetched // _BYTES_BETWEEN_NOTES > before // _BYTES_BETWEEN_NOTES:
            say(f"Fetched {in_words(self._fetched)} of {self.title}")
        return content


class _RemoteFile(io.RawIOBase):
    def __init__(self, size: int, piece: Callable[[int, int], bytes]) -> None:
        self._size, self._piece, self._position = size, piece, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        start, end = self._position, min(self._position + len(buffer), self._size)
        if end <= start:
            return 0
        buffer[: end - start] = self._piece(start, end)
        self._position = end
        return end - start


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
