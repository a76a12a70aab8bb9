"""Tables that ELAN and Praat export, with the annotations of several tiers one under another."""

from collections.abc import Sequence
from pathlib import Path

from allograph.annotation.tiers import Tier, listed, matches, tiers_of_codes, transcript_tiers
from allograph.annotation.transcript import Segment
from allograph.core.errors import UserError
from allograph.corpus.rows import Row

OTHER_TIER = "another tier"


def choose_tiers(rows: Sequence[Row], names: Sequence[str], patterns: Sequence[str], source: str) -> None:
    """Drop the rows of tiers that are no transcript, by the rules for the files that they came from."""
    recordings: dict[str, dict[str, list[Row]]] = {}
    for row, name in zip(rows, names, strict=True):
        if row.text and not row.reason:
            recordings.setdefault(row.audio, {}).setdefault(name, []).append(row)
    if patterns and not any(matches(name, pattern) for name in set(names) for pattern in patterns):
        raise UserError(
            f'{source} has no tier "{patterns[0]}". Set `tiers` in the card from: {listed(sorted(set(names)))}.'
        )
    tiers = {audio: [_tier(*entry) for entry in by_name.items()] for audio, by_name in recordings.items()}
    codes = tiers_of_codes(tier for members in tiers.values() for tier in members)
    for audio, by_name in recordings.items():
        if patterns:
            chosen = {name for name in by_name if any(matches(name, pattern) for pattern in patterns)}
        else:
            chosen = {tier.name for tier in transcript_tiers(tiers[audio], codes, Path(source))}
        for name in by_name.keys() - chosen:
            for row in by_name[name]:
                row.drop(OTHER_TIER, f'the tier "{name[:40]}" was not read. A card\'s `tiers` can choose it.')


def _tier(name: str, rows: Sequence[Row]) -> Tier:
    return Tier(
        name,
        [Segment(row.start or 0, row.end or row.start or 0, row.text) for row in rows],
        participant=rows[0].speaker,
    )
