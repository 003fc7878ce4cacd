# SPDX-License-Identifier: MIT
"""What the fields of the status and profile pages mean."""

from typing import TypeAlias

from fixedtime.system import layouts

STATUS_MAGIC, PROFILE_MAGIC = layouts.FT_STATUS_MAGIC, layouts.FT_PROFILE_MAGIC
MAX_INTERVALS = layouts.FT_MAX_INTERVALS
LEVELS = {
    layouts.FIXED_TIME_LEVEL_PADDING: "padding",
    layouts.FIXED_TIME_LEVEL_ISOLATION: "isolation",
    layouts.FIXED_TIME_LEVEL_EXCLUSIVE: "exclusive",
}
ABORTS = tuple(
    layouts.names("FIXED_TIME_ABORT_")[i] for i in range(layouts.FIXED_TIME_ABORT_REASONS)
)
HOOK_STATES = {layouts.FT_HOOK_PENDING: "pending", layouts.FT_HOOK_LIVE: "live"}
# The rule in force, and why it is not credit.
STALL_RULES = {
    layouts.FT_CREDITS: ("credit", None),
    layouts.FT_ABSORBS_BY_POLICY: ("absorb", "policy"),
    layouts.FT_ABSORBS_SHORT: ("absorb", "short"),
    layouts.FT_ABSORBS_BLOCKED: ("absorb", "blocked"),
    layouts.FT_ABSORBS_BLIND: ("absorb", "blind"),
}

SAMPLE = layouts.ft_sample
HookRecord: TypeAlias = layouts.ft_hook_record
StatusPage: TypeAlias = layouts.ft_status
ProfileHeader: TypeAlias = layouts.ft_profile


def written(table: layouts.ft_hook_table) -> list[HookRecord]:
    return [record for record in table.records[: table.count] if record.state in HOOK_STATES]


def builds(table: layouts.ft_hook_table, section: bytes) -> list[str]:
    """Short build IDs of the objects in which a section's hooks lie."""
    ids = {record.build_id[:12] for record in written(table) if record.section == section}
    return sorted(build.decode(errors="replace") for build in ids if build)
