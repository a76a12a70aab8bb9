"""libespeak-ng, from the espeakng-loader wheel: its voices, and the phonemes it reads from text."""

import ctypes
from functools import cache

from allograph.core.errors import UserError
from allograph.text.languages import base_language, subtags

_SYNCHRONOUS = 2
_DONT_EXIT = 0x8000
_UTF8 = 1
_IPA = 2

# Where espeak's code differs from ours, or its plain voice is not the one meant.
_VOICES = {"zh": "cmn", "no": "nb", "nn": "nb", "en": "en-us"}
_REGIONS = {"en-gb": "en", "es-mx": "es-419", "es-us": "es-419", "es-ar": "es-419", "es-co": "es-419"}
# The wheel lists these voices but lacks their rules.
_NO_DICTIONARY = {"fo", "kaa", "xex"}


class _Voice(ctypes.Structure):
    """The first fields of espeak_VOICE."""

    _fields_ = (("name", ctypes.c_char_p), ("languages", ctypes.c_char_p), ("identifier", ctypes.c_char_p))

    @property
    def file_name(self) -> str:
        return (self.identifier or b"").decode().replace("\\", "/").rpartition("/")[2].lower()


@cache
def library() -> ctypes.CDLL:
    """The initialised library; `espeak_Synth` hands 22,050 Hz samples to its callback and then returns.

    Its state belongs to the process: select a voice before each use, and call it from one thread.
    """
    import espeakng_loader

    espeak = ctypes.CDLL(espeakng_loader.get_library_path())
    data = espeakng_loader.get_data_path()
    if espeak.espeak_Initialize(_SYNCHRONOUS, 0, data.encode(), _DONT_EXIT) <= 0:
        raise UserError(f"espeak cannot read its data in {data}. Reinstall espeakng-loader, or use a shorter path.")
    espeak.espeak_ListVoices.restype = ctypes.POINTER(ctypes.POINTER(_Voice))
    espeak.espeak_GetCurrentVoice.restype = ctypes.POINTER(_Voice)
    espeak.espeak_TextToPhonemes.restype = ctypes.c_char_p
    return espeak


@cache
def _voices() -> frozenset[str]:
    names = set()
    for voice in library().espeak_ListVoices(None):
        if not voice:
            break
        names.add(voice.contents.file_name)
    return frozenset(names - _NO_DICTIONARY)


def voice_for(lang: str) -> str | None:
    """The name to give `espeak_SetVoiceByName`, or None where espeak lacks the language."""
    base = base_language(lang)
    regional = "-".join([base, *subtags(lang)[1:]])
    wanted = [_REGIONS.get(regional, regional)] if regional != base else []
    return next((name for name in [*wanted, _VOICES.get(base, base)] if name in _voices()), None)


def phonemes(text: str, voice: str) -> str:
    """espeak's own IPA, with its stress marks and language switches such as `(en)`."""
    espeak = library()
    # Selecting a voice reads its dictionary again, which for Russian takes a hundred times as long as a sentence.
    if espeak.espeak_GetCurrentVoice().contents.file_name != voice:
        espeak.espeak_SetVoiceByName(voice.encode())
    buffer = ctypes.create_string_buffer(text.encode())
    position = ctypes.c_void_p(ctypes.addressof(buffer))
    clauses = []
    while position.value:
        clauses.append(espeak.espeak_TextToPhonemes(ctypes.byref(position), _UTF8, _IPA) or b"")
    return b" ".join(clauses).decode(errors="ignore")
