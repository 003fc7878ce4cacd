# SPDX-License-Identifier: MIT
"""The C headers' layouts. Do not edit: scripts/layouts.py prints this file."""

import ctypes

FIXEDTIME_FEATURE_CLEANSE = 2
FIXEDTIME_FEATURE_COLOURS = 65536
FIXEDTIME_FEATURE_COUNTERS = 1
FIXEDTIME_FEATURE_EXCLUSIVE = 64
FIXEDTIME_FEATURE_FAULTS = 128
FIXEDTIME_FEATURE_HOLD_EXITS = 16
FIXEDTIME_FEATURE_HOLD_SIGNALS = 8
FIXEDTIME_FEATURE_RANDOM = 4
FIXEDTIME_FEATURE_SLEEP = 32
FIXEDTIME_IOC_COLOUR_QUERY = 3221813024
FIXEDTIME_IOC_INFO = 3221812992
FT_MAX_INTERVALS = 1024
FT_PROFILE_MAGIC = 3688560723663811686
FT_STATUS_MAGIC = 3544460868654953574
TRACE_PYTHON_OBJECT = 4294967295

FIXED_TIME_LEVEL_ANY = 0
FIXED_TIME_LEVEL_PADDING = 1
FIXED_TIME_LEVEL_ISOLATION = 2
FIXED_TIME_LEVEL_EXCLUSIVE = 3

FIXED_TIME_ABORT_CONFLICT = 0
FIXED_TIME_ABORT_CAPACITY = 1
FIXED_TIME_ABORT_EXPLICIT = 2
FIXED_TIME_ABORT_OTHER = 3
FIXED_TIME_ABORT_REASONS = 4

FT_HOOK_PENDING = 1
FT_HOOK_LIVE = 2

FT_CREDITS = 1
FT_ABSORBS_BY_POLICY = 2
FT_ABSORBS_SHORT = 3
FT_ABSORBS_FOR_NOW = 4
FT_ABSORBS_BLOCKED = 5
FT_ABSORBS_BLIND = 6

FT_KEY_NO_STEP = 0
FT_KEY_RENEWAL = 1
FT_KEY_FIRST_USE = 2
FT_KEY_STEPS = 3


class ft_status_interval(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 128),
        ("budget_ns", ctypes.c_uint64),
        ("level", ctypes.c_uint64),
        ("overtimes", ctypes.c_uint64),
        ("violations", ctypes.c_uint64),
        ("refusals", ctypes.c_uint64),
        ("slow_exits", ctypes.c_uint64),
        ("aborts", ctypes.c_uint64 * 4),
    )


class ft_hook_record(ctypes.Structure):
    _fields_ = (
        ("section", ctypes.c_char * 128),
        ("target", ctypes.c_char * 208),
        ("build_id", ctypes.c_char * 44),
        ("state", ctypes.c_uint32),
    )


class ft_hook_table(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_uint64),
        ("records", ft_hook_record * 512),
    )


class ft_status_lateness(ctypes.Structure):
    _fields_ = (
        ("rule", ctypes.c_uint64),
        ("overruns", ctypes.c_uint64),
        ("highest_rung", ctypes.c_uint64),
    )


class ft_status(ctypes.Structure):
    _fields_ = (
        ("magic", ctypes.c_uint64),
        ("profiling", ctypes.c_uint32),
        ("level", ctypes.c_uint32),
        ("interval_count", ctypes.c_uint64),
        ("policy", ctypes.c_char * 4096),
        ("reload_error", ctypes.c_char * 512),
        ("intervals", ft_status_interval * 1024),
        ("calls", ctypes.c_uint64 * 1024 * 8),
        ("hooks", ft_hook_table),
        ("lateness", ft_status_lateness * 1024),
        ("unheld", ctypes.c_uint64 * 1024),
    )


class ft_sample(ctypes.Structure):
    _fields_ = (
        ("ns", ctypes.c_uint64),
        ("away_ns", ctypes.c_uint64),
        ("length", ctypes.c_uint64),
        ("interrupts", ctypes.c_uint16),
        ("evicted", ctypes.c_uint8),
        ("blocked", ctypes.c_uint8),
        ("preemptions", ctypes.c_uint16),
        ("kind", ctypes.c_uint8),
        ("key_step", ctypes.c_uint8),
        ("is_step", ctypes.c_uint8),
        ("unused", ctypes.c_uint8 * 5),
        ("section", ctypes.c_uint16),
    )


class ft_profile(ctypes.Structure):
    _fields_ = (
        ("magic", ctypes.c_uint64),
        ("count", ctypes.c_uint64),
        ("counted", ctypes.c_uint64),
        ("blocked", ctypes.c_uint64),
        ("kind_count", ctypes.c_uint64),
        ("kinds", ctypes.c_char * 32 * 255),
        ("hooks", ft_hook_table),
        ("samples", ft_sample * 0),
    )


class trace_object(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_uint32),
        ("build_id", ctypes.c_uint32),
        ("first", ctypes.c_uint32),
        ("count", ctypes.c_uint32),
        ("is_program", ctypes.c_uint32),
        ("with_command", ctypes.c_uint32),
        ("published", ctypes.c_uint32),
    )


class trace_function(ctypes.Structure):
    _fields_ = (
        ("calls", ctypes.c_uint64),
        ("ns", ctypes.c_uint64),
        ("raises", ctypes.c_uint64),
        ("waits", ctypes.c_uint64),
        ("offset", ctypes.c_uint64),
        ("name", ctypes.c_uint32),
        ("object", ctypes.c_uint32),
        ("caller", ctypes.c_uint32),
        ("depth", ctypes.c_uint32),
        ("wanted", ctypes.c_uint32),
        ("replies", ctypes.c_uint32),
        ("reads", ctypes.c_uint32),
    )


class trace(ctypes.Structure):
    _fields_ = (
        ("inside", ctypes.c_char * 1024),
        ("skip", ctypes.c_char * 1024),
        ("is_server", ctypes.c_uint32),
        ("python_source", ctypes.c_uint32),
        ("sample_start_ns", ctypes.c_uint64),
        ("surveyed", ctypes.c_uint32),
        ("object_count", ctypes.c_uint32),
        ("function_count", ctypes.c_uint32),
        ("text_size", ctypes.c_uint32),
        ("program_count", ctypes.c_uint32),
        ("node", ctypes.c_uint32),
        ("replier", ctypes.c_uint64),
        ("programs", ctypes.c_uint32 * 256),
        ("listening", ctypes.c_uint8 * 8192),
        ("python", ctypes.c_uint32 * 131072),
        ("objects", trace_object * 1024),
        ("functions", trace_function * 1048576),
        ("text", ctypes.c_char * 67108864),
    )


class fixed_time_options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("budget_ns", ctypes.c_uint64),
        ("per_unit_ns", ctypes.c_uint64),
        ("penalty_ns", ctypes.c_uint64),
        ("refill_ns", ctypes.c_uint64),
        ("max_overtimes", ctypes.c_uint64),
        ("wait", ctypes.c_uint32),
        ("require", ctypes.c_uint32),
        ("mode", ctypes.c_uint32),
        ("attempts", ctypes.c_uint32),
        ("arena", ctypes.c_uint64),
        ("warm_budget_ns", ctypes.c_uint64),
        ("watchdog_ns", ctypes.c_uint64),
        ("stalls", ctypes.c_uint64),
    )


class ft_admin_entry(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
        ("list", ctypes.POINTER(ctypes.c_uint32)),
        ("list_length", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
        ("min", ctypes.c_uint64),
        ("max", ctypes.c_uint64),
    )


class fixedtime_info(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("abi_version", ctypes.c_uint32),
        ("reserved", ctypes.c_uint32),
        ("features", ctypes.c_uint64),
        ("signal_hold_cap_ns", ctypes.c_uint64),
        ("exit_hold_cap_ns", ctypes.c_uint64),
        ("cleanse_ns", ctypes.c_uint64),
    )


class fixedtime_colour_query(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("total", ctypes.c_uint32),
        ("colours", ctypes.c_uint32),
        ("free_pages", ctypes.c_uint64),
    )


def names(prefix: str) -> dict[int, str]:
    """The constants that begin so, by value: the rest of each name, in lower case."""
    found = ((value, name) for name, value in globals().items() if name.startswith(prefix))
    return {value: name.removeprefix(prefix).lower() for value, name in sorted(found)}
