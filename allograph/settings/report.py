"""Settings of the report stage."""

from allograph.settings.section import Section


class ReportSettings(Section):
    transcripts: bool = True
    """Show transcripts, characters and speakers' names in report.md, which is kept in git. Turn this off for a private
    corpus: they then appear only in report.html, which git ignores."""
