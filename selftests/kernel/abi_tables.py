# SPDX-License-Identifier: MIT
"""Makes the reference at the end of docs/abi.md from uapi/. Run it to update that page."""

import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = ROOT / "docs/abi.md"
HEADERS = sorted((ROOT / "uapi").glob("*.h"))
MARK = "<!-- selftests/kernel/abi_tables.py makes the rest of this page from uapi/. -->\n"

REMARK = r"(?: /\* (.*) \*/)?$"
# Each table of constants: its title, the names that it takes, and how it shows their values.
GROUPS = [
    ("Request numbers", "IOC_", "0x{:08X}"),
    ("Feature bits", "FEATURE_", "0x{:X}"),
    ("Netlink numbers", "GENL_|CMD_|A_", "{}"),
    ("Other constants", "", "{}"),
]
# It grows with its list, and means nothing to a client.
SENTINEL = "FIXEDTIME_A_COUNT"


def evaluate(expressions):
    """What the compiler makes of each."""
    source = "".join(f'#include "{name}"\n' for name in ["stddef.h", "stdio.h", *HEADERS])
    prints = "".join(f'printf("%llu ", (unsigned long long)({each}));' for each in expressions)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "values")
        source += f"int main(void) {{ {prints} }}"
        subprocess.run(["cc", "-xc", "-", "-o", program], input=source, text=True, check=True)
        return [int(word) for word in subprocess.check_output([program]).split()]


def table(title, columns, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [columns, *rows]]
    lines.insert(1, "|---" * len(columns) + "|")
    return f"\n### {title}\n\n" + "\n".join(lines) + "\n"


def note(remark):
    return re.sub(r"@(\w+)", r"`\1`", remark).replace("|", "and").replace("*", r"\*")


def structures(source):
    for name, body in re.findall(r"^(struct \w+) \{\n(.*?)^\};", source, re.M | re.S):
        fields = re.findall(rf"^\t(?:__)?([\w ]+) (\w+)(?:\[(\w+)\])?;{REMARK}", body, re.M)
        assert len(fields) == len(body.splitlines()), f"{name} has a line that is not understood"
        queries = [f"sizeof({name})"]
        for _, field, length, _ in fields:
            queries += [f"offsetof({name}, {field})", length or 0]
        size, *numbers = evaluate(queries)
        rows = [
            (offset, f"`{field}`", f"`{kind}[{length}]`" if length else f"`{kind}`", note(remark))
            for (kind, field, _, remark), offset, length in zip(
                fields, numbers[::2], numbers[1::2], strict=True
            )
        ]
        yield table(f"`{name}`, {size} bytes", ["Offset", "Field", "Type", "Note"], rows)


def constants(source):
    found = re.findall(rf"^(?:#define |\t)(FIXEDTIME_\w+)(?:,| (.+?)){REMARK}", source, re.M)
    named = set(re.findall(r"^(?:#define |\t)(FIXEDTIME_\w+)\b(?!\()", source, re.M))
    assert named - {SENTINEL} == {name for name, _, _ in found}, "a constant is not understood"
    numbers = evaluate("0" if text.startswith('"') else name for name, text, _ in found)
    rows = {title: [] for title, _, _ in GROUPS}
    for (name, text, remark), number in zip(found, numbers, strict=True):
        title, _, form = next(each for each in GROUPS if re.match(f"FIXEDTIME_({each[1]})", name))
        value = text if text.startswith('"') else form.format(number)
        rows[title].append((f"`{name}`", f"`{value}`", note(remark)))
    return [table(title, ["Name", "Value", "Note"], each) for title, each in rows.items()]


def manual():
    """The page as it should be."""
    source = "".join(header.read_text() for header in HEADERS)
    prose, mark, _ = MANUAL.read_text().partition(MARK)
    assert mark, f"{MANUAL} has lost the comment that opens its tables"
    return "".join([prose, MARK, *constants(source), *structures(source)])


if __name__ == "__main__":
    MANUAL.write_text(manual())
