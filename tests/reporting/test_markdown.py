import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from allograph.reporting.blocks import AlignedClip, AlignedClips, Bullets, Paragraph, Table
from allograph.reporting.wording import character, number
from allograph.reporting.writers import to_markdown
from allograph.scoring.diff import align

AWKWARD = ["<script>alert(1)</script>", "a | b", r"a \| b", "=1+1", "![x](y)", "**a** _b_ `c` ~~d~~", "&amp;", "\\"]


def render(block):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(to_markdown([block]))


def cells(block):
    return re.findall(r"<td[^>]*>(.*?)</td>", render(block))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(AWKWARD) | st.text("a1 _*`|\\<>&[]()!~#-:=;$@.", min_size=1).map(str.strip))
def test_text_in_a_table_stays_text(text):
    first, second = cells(Table(["a", "b"], [[text, "end"]]))
    assert "<" not in first
    assert (html.unescape(first), second) == (text, "end")


@pytest.mark.parametrize("text", AWKWARD)
def test_transcripts_stay_text(text):
    found = cells(AlignedClips([AlignedClip("Best", "id", "caption", align(text, text[1:] + "x"))]))
    assert html.unescape(re.sub("</?b>", "", found[1])) == text
    assert set(re.findall(r"</?(\w+)", "".join(found))) == {"strong", "b"}


@pytest.mark.parametrize("text", ["# a", "- a", "1. a", "---", "> a", "a\n\n# b", "``a`b``"])
def test_a_sentence_cannot_start_another_block(text):
    assert html.unescape(render(Paragraph(text))) == f"<p>{text.replace(chr(10), ' ')}</p>\n"


def test_backticks_in_a_sentence_mark_code():
    assert "<li>run <code>a_b &lt;c&gt;</code></li>" in render(Bullets(["run `a_b <c>`"]))


def test_right_to_left_transcripts_set_their_own_direction():
    assert (
        cells(AlignedClips([AlignedClip("Best", "id", "", align("سلام", "سلام"))]))[1] == '<div dir="auto">سلام</div>'
    )


def test_a_small_number_does_not_read_as_zero():
    assert [number(0.00004, signed=True), number(0.0, signed=True), number(0.12345)] == ["+0.00004", "0.000", "0.123"]


def test_lone_characters_are_visible():
    assert list(map(character, ["ิ", "\u200c", "\u11a8", " "])) == ["◌ิ (U+0E34)", "U+200C", "ㄱ (U+11A8)", "(space)"]
