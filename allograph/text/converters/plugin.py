"""The script that a plugin defines."""

from allograph.core.errors import UserError
from allograph.core.plugin import plugin_with
from allograph.text.scripts import Pieces


def convert(text: str, lang: str) -> Pieces:
    plugin = plugin_with("convert")
    if plugin is None:
        raise UserError(
            'The script "plugin" needs plugin.path to name a file with convert(text, lang, settings). '
            "For a model that was trained in it, give --trust-plugin. Otherwise use -S script=native."
        )
    converted = plugin.call("convert", text, lang)
    if not isinstance(converted, str):
        raise plugin.wrong_result("convert", type(converted).__name__, "a string")
    yield converted
