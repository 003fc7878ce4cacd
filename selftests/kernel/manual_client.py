# SPDX-License-Identifier: MIT
"""In the guest: uses the whole ABI, with every number and offset read from the manual's tables."""

import ctypes
import fcntl
import mmap
import os
import re
import socket
import struct
import sys
from pathlib import Path

TEXT = Path(sys.argv[1]).read_text()
VALUES = dict(re.findall(r"^\| `FIXEDTIME_(\w+)` \| `(.+?)` ", TEXT, re.M))
FORMATS = {"u32": "I", "u64": "Q"}
# The first bytes of ChaCha20's stream for a key and a nonce of zeros (RFC 8439, A.1).
KEYSTREAM = bytes.fromhex("76b8e0ada0f13d90")
# From linux/netlink.h and linux/genetlink.h.
NETLINK_GENERIC, CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME, REQUEST = 16, 16, 3, 1, 2, 1


def number(name):
    return int(VALUES[name], 0)


def layout(name):
    """The size, and each number's format and offset. A nested structure's fields count too."""
    size, rows = re.search(rf"### `struct {name}`, (\d+) bytes\n\n((?:\|.*\n)+)", TEXT).groups()
    fields = {}
    for at, field, kind in re.findall(r"^\| (\d+) \| `(\w+)` \| `(.+?)`", rows, re.M):
        if kind in FORMATS:
            fields[field] = FORMATS[kind], int(at)
        elif kind.startswith("struct "):
            inner = layout(kind.split()[1])[1].items()
            fields |= {each: (form, int(at) + offset) for each, (form, offset) in inner}
    return int(size), fields


def read(name, memory):
    fields = layout(name)[1].items()
    return {field: struct.unpack_from(form, memory, at)[0] for field, (form, at) in fields}


def write(name, memory, **values):
    for field, value in values.items():
        form, at = layout(name)[1][field]
        struct.pack_into(form, memory, at, value)


def request(name, **values):
    row = re.search(rf"^\| `FIXEDTIME_IOC_{name}` .* struct (\w+)", TEXT, re.M)
    argument = bytearray(layout(row[1])[0])
    write(row[1], argument, size=len(argument), **values)
    fcntl.ioctl(device, number(f"IOC_{name}"), argument)
    made.add(name)
    return read(row[1], argument)


def attributes(data):
    while data:
        length, kind = struct.unpack_from("HH", data)
        yield kind & 0x3FFF, data[4:length]
        data = data[(length + 3) & ~3 :]


def ask(family, command, body=b""):
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        header = 20 + len(body), family, REQUEST, 0, 0, command, number("GENL_VERSION")
        link.send(struct.pack("IHHIIBBxx", *header) + body)
        return attributes(link.recv(32768)[20:])


def overtimes():
    name = VALUES["GENL_NAME"].strip('"').encode() + b"\0"
    query = struct.pack("HH", 4 + len(name), FAMILY_NAME) + name + bytes(-len(name) % 4)
    (family,) = struct.unpack("H", dict(ask(CONTROLLER, GET_FAMILY, query))[FAMILY_ID])
    entries = [dict(attributes(entry)) for _, entry in ask(family, number("CMD_STATUS"))]
    status = {entry[number("A_NAME")]: entry.get(number("A_VALUE")) for entry in entries}
    return struct.unpack("Q", status[b"overtimes\0"])[0]


made, earlier = set(), overtimes()
device = os.open(VALUES["DEVICE"].strip('"'), os.O_RDWR)
about = request("INFO")
assert about["abi_version"] == number("ABI_VERSION")
assert about["features"] & number("FEATURE_COLOURS")

os.sched_setaffinity(0, {1})
for name in "ATTACH", "TAINT", "CLEANSE":
    request(name)
page = number("PAGE_SIZE")
counters = mmap.mmap(device, page, prot=mmap.PROT_READ, offset=number("MMAP_COUNTERS"))
control = mmap.mmap(device, page, offset=number("MMAP_CONTROL"))
write("fixedtime_control", control, overtimes=3)

output = ctypes.create_string_buffer(len(KEYSTREAM))
request("KEYSTREAM", buffer=ctypes.addressof(output), length=len(output))
assert output.raw == KEYSTREAM
request("RANDOM", buffer=ctypes.addressof(output), length=len(output))
assert output.raw != KEYSTREAM
assert request("EXCLUSIVE")["cpu"] == 1
assert request("COLOUR_QUERY")["colours"] == 4
assert ctypes.string_at(request("COLOUR_REGION", length=page)["address"], page) == bytes(page)
request("COLOUR_REMAP")
assert read("fixedtime_counters", counters)["interrupts"] > 0
assert made == {name.removeprefix("IOC_") for name in VALUES if name.startswith("IOC_")}

assert overtimes() == earlier + 3
print(len(made), "requests, 2 pages and netlink")
