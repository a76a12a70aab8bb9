"""The one path from raw text to the text that is learnt and scored: normalise it, then write it in a script."""

from collections import Counter
from collections.abc import Callable
from functools import cache

from allograph.core.errors import UserError
from allograph.text.normalizer import Normalizer, TextOptions
from allograph.text.scripts import Converter, check_script, converter, inverse

UNCONVERTED = ("native", "hangul", "hanzi", "kanji")
"""The scripts in which people write these languages themselves."""


class Spelling:
    """Writes references, hypotheses, queries and a language model's text alike.

    Where a method takes `lang`, it is the text's own language, and None is the run's.
    """

    def __init__(self, lang: str, script: str = "native", settings: TextOptions | None = None) -> None:
        self.lang, self.script, self.settings = lang, script, settings
        self._normalizers: dict[str, Normalizer] = {}
        self._converters: dict[str, Converter] = {}

    def __call__(self, text: str, lang: str | None = None) -> str:
        return self.converter(lang)(self.normalizer(lang)(text))

    def normalizer(self, lang: str | None = None) -> Normalizer:
        lang = lang or self.lang
        if lang not in self._normalizers:
            self._normalizers[lang] = Normalizer(lang, self.settings)
        return self._normalizers[lang]

    def converter(self, lang: str | None = None) -> Converter:
        lang = lang or self.lang
        if lang not in self._converters:
            self._converters[lang] = converter(lang, script_for(lang, self.script))
        return self._converters[lang]

    @property
    def unconverted(self) -> Counter[str]:
        """The characters so far that had no conversion."""
        return sum((each.unconverted for each in self._converters.values()), Counter())

    def from_script(self, script: str | None) -> Callable[[str, str | None], str] | None:
        """The function that writes a model's output in this script, or None if the model's `script` is this one.

        A `script` of None stands for raw text, as a published model writes it.
        """
        if script == self.script or (script in UNCONVERTED and self.script in UNCONVERTED):
            return None
        if script is None or script in UNCONVERTED:
            return self
        if not inverse(self.lang, script):
            raise UserError(
                f"This model writes {script}, which cannot be converted to {self.script}. Use -S script={script}."
            )
        to_native = cache(lambda lang: inverse(lang, script_for(lang, script)) or str)
        return lambda text, lang: self(to_native(lang or self.lang)(text), lang)


def script_for(lang: str, script: str) -> str:
    """The script of a text in this language: the run's, or `native` where that does not apply to it."""
    try:
        check_script(lang, script)
    except UserError:
        return "native"
    return script
