"""Write any text as a saved model's training text was written."""

from collections.abc import Callable

from allograph.core.errors import UserError
from allograph.models.saved.description import Description
from allograph.settings.text import TextSettings
from allograph.text.normalizer import Normalizer
from allograph.text.references import script_for
from allograph.text.scripts import converter, inverse
from allograph.text.vocabulary import Vocabulary

UNCONVERTED = ("native", "hangul", "hanzi", "kanji")


class Spelling:
    def __init__(self, description: Description) -> None:
        self.lang, self.script = description["lang"], description["script"]
        self.settings = TextSettings(**description["text"] or {})
        self.segment = Vocabulary(description["units"], description["clusters"]).segment
        self._writers: dict[str, tuple[Callable[[str], str], Callable[[str], str]]] = {}

    def __call__(self, text: str, lang: str | None = None) -> str:
        """Raw text, normalised and converted."""
        normalize, to_script = self._writer(lang or self.lang)
        return to_script(normalize(text))

    def from_script(self, script: str | None) -> Callable[[str, str | None], str] | None:
        """What turns a network's own text into this script, or None if it needs nothing."""
        if script == self.script or (script in UNCONVERTED and self.script in UNCONVERTED):
            return None
        if script is None or script in UNCONVERTED:
            return self
        if back := inverse(self.lang, script):
            return lambda text, lang: self(back(text), lang)
        raise UserError(
            f"This model writes {script}, which cannot be converted to {self.script}. Use -S script={script}."
        )

    def _writer(self, lang: str) -> tuple[Callable[[str], str], Callable[[str], str]]:
        if lang not in self._writers:
            self._writers[lang] = Normalizer(lang, self.settings), converter(lang, script_for(lang, self.script))
        return self._writers[lang]
