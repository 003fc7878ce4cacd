# SPDX-License-Identifier: MIT
"""The layouts of lib/core/report/status.h and lib/core/report/profile.h."""

from ctypes import Structure, c_char, c_uint32, c_uint64

STATUS_MAGIC = int.from_bytes(b"ftstat01", "little")
PROFILE_MAGIC = int.from_bytes(b"ftprof02", "little")
MAX_INTERVALS = 1024
LEVELS = {1: "padding", 2: "isolation", 3: "exclusive"}
ABORTS = ("conflict", "capacity", "explicit", "other")
HOOK_STATES = {1: "pending", 2: "live"}
# enum ft_stall_rule: the rule in force, and why it is not credit.
STALL_RULES = {
    1: ("credit", None),
    2: ("absorb", "policy"),
    3: ("absorb", "short"),
    4: ("absorb", "shortage"),
    5: ("absorb", "blocked"),
    6: ("absorb", "blind"),
}

# struct ft_sample, as a NumPy type.
SAMPLE = [
    ("ns", "<u8"),
    ("away_ns", "<u8"),
    ("length", "<u8"),
    ("interrupts", "<u2"),
    ("evicted", "u1"),
    ("blocked", "u1"),
    ("preemptions", "<u2"),
    ("section", "<u2"),
]


class HookRecord(Structure):
    _fields_ = (
        ("section", c_char * 128),
        ("target", c_char * 208),
        ("build_id", c_char * 44),
        ("state", c_uint32),
    )


class HookTable(Structure):
    _fields_ = (("count", c_uint64), ("records", HookRecord * 512))

    def written(self) -> list[HookRecord]:
        return [record for record in self.records[: self.count] if record.state in HOOK_STATES]

    def builds(self, section: bytes) -> list[str]:
        """Short build IDs of the objects in which a section's hooks lie."""
        ids = {record.build_id[:12] for record in self.written() if record.section == section}
        return sorted(build.decode(errors="replace") for build in ids if build)


class IntervalCounters(Structure):
    _fields_ = (
        ("name", c_char * 128),
        ("budget_ns", c_uint64),
        ("level", c_uint64),
        ("overtimes", c_uint64),
        ("violations", c_uint64),
        ("refusals", c_uint64),
        ("slow_exits", c_uint64),
        ("aborts", c_uint64 * len(ABORTS)),
    )


class Lateness(Structure):
    _fields_ = (("rule", c_uint64), ("overruns", c_uint64), ("highest_rung", c_uint64))


class StatusPage(Structure):
    _fields_ = (
        ("magic", c_uint64),
        ("profiling", c_uint32),
        ("level", c_uint32),
        ("interval_count", c_uint64),
        ("policy", c_char * 4096),
        ("reload_error", c_char * 512),
        ("intervals", IntervalCounters * MAX_INTERVALS),
        ("calls", c_uint64 * MAX_INTERVALS * 8),
        ("hooks", HookTable),
        ("lateness", Lateness * MAX_INTERVALS),
    )


class ProfileHeader(Structure):
    _fields_ = (
        ("magic", c_uint64),
        ("count", c_uint64),
        ("counted", c_uint64),
        ("blocked", c_uint64),
        ("hooks", HookTable),
    )
