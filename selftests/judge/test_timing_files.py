# SPDX-License-Identifier: MIT
"""Timing files read the same however they were saved, or are refused with the cause."""

import time

import numpy as np
import pytest

from fixedtime import timings
from fixedtime.errors import UserError
from fixedtime.judge import Verdict, judge
from fixedtime.timings import reader as timings_reader


def read(folder, text, **options):
    (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return timings.read(folder / "t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "class,ns\na,1500.5\nb,2000\n",
        "\ufeffclass,ns\r\na,1500.5\r\nb,2000",
        "class;ns\na;1500,5\nb;2000\n",
        "class;ns\na;1.500,5\nb;2.000\n",
        'class,ns\na,"1,500.5"\nb,"2,000"\n',
        "Class\tNS\na\t1500.5\nb\t2000\n",
        "Run 3, on Monday\n\nclass,ns\n\na,1500.5\n,\nb,2000\n\n",
        ' class , ns \n "a", 1500.5 \n b , 2000\n',
        "process,time (µs),class\n1,1.5005,a\n1,2,b\n",
        "class,ns\na,1500.5\n# second process\nclass,ns\nb,2000\n",
        "a,b\n1.500500000e-06,2.000000000e-06\n",
        "Timings;\na;b\n0,0000015005;0,000002\n",
        "a,b\n1500.5,2000\n",
        "index,a,b,remark\n1,1500.5,2000,cold\n",
        ",a,b\n0,1500.5,2000\n",
    ],
)
def test_every_spelling_reads_the_same(tmp_path, text):
    result = read(tmp_path, text)
    assert (result.names, list(result.classes), list(result.ns)) == (
        ("a", "b"),
        [0, 1],
        [1500.5, 2000],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("class,ns\n", "no timings"),
        ("0,512\n1,514\n", "no header"),
        ("class,ns\na,1\na,2\n", "time two classes"),
        ("class,ns\na,1\nb,nan\n", ":3: 'nan' is not"),
        ("class,ns\na,1\nb,-2\n", ":3: .* negative"),
        ("class,ns\na,1\nb,1e999\n", ":3: .* too large"),
        ("class,ns\na,1\nb\n", ":3: the time is missing"),
        ("class,ns\na,1,5\nb,2,5\n", ":2: 3 fields"),
        ("class,ns\na,1\nA,2\n", ":3: .* letter case"),
        ("class,ns\n" + "a,1\nb,1\n" * 10 + "Total,20\n", "looks like a total"),
        ("class;ns\na;1.500\nb;2.000\n", ":2: .* --decimal"),
        ("class;ns\na;987\nb;1,002\n", ":3: .* --decimal"),
        ("class;ns\na;1,5\nb;2.5\n", ":3: '2.5' is not"),
        ("class,time\na,1\nb,2\n", "--unit"),
        ("a,b\n1.5,2.5\n", "--unit"),
        (
            "command,mean,stddev,median,user,system,min,max\n"
            + "./a,0.1,0.2,0.1,0,0,0.1,0.3\n" * 2,
            ":1: this is hyperfine's summary",
        ),
        (
            "| Command | Mean [ms] | Min [ms] | Max [ms] |\n|:--|--:|--:|--:|\n",
            "hyperfine's summary",
        ),
        ('{\n  "results": [\n', "hyperfine's JSON"),
        ("class;mean_ns;p99_ns\na;15;25\nb;16;24\n", "is a summary"),
        ("a,a\n15,25\n", "same name"),
        ("secret,ns\n0,512\n1,514\n", 'no column is named "class"'),
        ("512,600\n514,601\n" * 10, "no header; name the columns"),
        ("a,b,c\nNaN,2,3\n" + "1,2,3\n" * 3, ":2: 'NaN' is not"),
        ("V1,V2\nX,NaN\n" + "X,50\nY,60\n" * 3, ":2: 'NaN' is not"),
        ("bits,time\n" + "".join(f"{248 + i % 2},{i * 37 % 101}\n" for i in range(99)), "name the"),
        ("user,wait,size\n" + "a,512,70\nb,514,71\n" * 10, "which column holds the times"),
        ("class,ns\n".encode("utf-16"), "UTF-8"),
        pytest.param("class,ns\n" + "9" * 2_000_000, ":2: the line is longer", id="long line"),
        pytest.param("class,ns\n" + "".join(f"{i},1\n" for i in range(99)), ":66: over", id="many"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_options_settle_what_is_ambiguous(tmp_path):
    text = "class;time\na;1.500\nb;2.000\n"
    assert list(read(tmp_path, text, decimal=",", unit="ns").ns) == [1500, 2000]
    assert list(read(tmp_path, text, decimal=".", unit="ms").ns) == [1.5e6, 2e6]


@pytest.mark.parametrize("bad", ["b,nan", "b,-1", '"b,1', "b,1,2", "b,"])
def test_a_fault_deep_in_a_file_is_found_and_placed(tmp_path, monkeypatch, bad):
    monkeypatch.setattr(timings_reader, "BLOCK", 64)
    rows = "a,1\nb,2\n" * 100
    with pytest.raises(UserError, match=":202: "):
        read(tmp_path, f"class,ns\n{rows}{bad}\n{rows}")


@pytest.mark.parametrize("limit", ["MAX_SAMPLES", "MAX_CHARACTERS"])
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(timings_reader, limit, 100)
    with pytest.raises(UserError, match="judge a part"):
        read(tmp_path, "class,ns\n" + "a,1\nb,2\n" * 100)


@pytest.mark.parametrize("write", [timings.write, timings.write_tlsfuzzer])
@pytest.mark.parametrize("names", [("248", "256"), ('a "b", c', "µ;d"), ("'=2", "=1+1")])
def test_written_files_read_back_exactly(tmp_path, monkeypatch, write, names):
    monkeypatch.setattr(timings_reader, "BLOCK", 256)
    ns = np.random.default_rng(0).integers(1, 10**9, 1000) / 10
    write(tmp_path / "t.csv", timings.Timings.of(np.arange(1000) % 2, ns, names))
    result = timings.read(tmp_path / "t.csv")
    assert result.names == names
    assert np.array_equal(result.ns, ns)


@pytest.mark.parametrize("write", [timings.write, timings.write_tlsfuzzer])
@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@A1"])
def test_no_class_is_saved_as_a_formula(tmp_path, write, name):
    write(tmp_path / "t.csv", timings.Timings.of([0, 1], [5, 6], [name, "b"]))
    assert f"'{name}," in (tmp_path / "t.csv").read_text()


def drawn(count=200):
    random = np.random.default_rng(1)
    return random.integers(0, 2, count), random.integers(40_000, 60_000, count)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("V1,V2\n", "{letter},{ns}"),  # SILENT, and RTLF
        ("Type;Value\n", "{letter};{ns}"),
        ("V1,V2\n", "{digit},{ns}.0"),
        ("", "{place};{letter};{ns}"),  # mona
        ("", "{place};{digit};{ns}"),
        ("", "{ns},{digit}"),  # Minerva
        ("Run 7, on Monday\n\ntrial,user,elapsed\n", "{place},{letter},{ns}"),
    ],
)
def test_other_tools_files_are_read_as_they_are(tmp_path, header, row):
    classes, ns = drawn()
    rows = (
        row.format(place=place, letter="XY"[digit], digit=digit, ns=each)
        for place, (digit, each) in enumerate(zip(classes, ns, strict=True))
    )
    result = read(tmp_path, header + "\n".join(rows))
    assert np.array_equal(result.classes, classes)
    assert np.array_equal(result.ns, ns)
    assert "is read as the class" in result.notes[0]


@pytest.mark.parametrize("heading", ["trial", "n", "Versuch"])
@pytest.mark.parametrize("count", [lambda i: i + 1, lambda i: i % 50, lambda i: 1.7e9 + i / 4])
def test_a_column_that_counts_is_no_class(tmp_path, heading, count):
    ns = drawn()[1].reshape(-1, 2)
    rows = "".join(f"{count(i)},{a},{b}\n" for i, (a, b) in enumerate(ns))
    result = read(tmp_path, f"{heading},a,b\n{rows}")
    assert result.names == ("a", "b")
    assert heading in result.notes[0]


def test_the_user_can_name_the_columns(tmp_path):
    text = "bits,Wait,size\n256,512,70\n248,514,71\n"
    for label, times in ("bits", ["wait"]), ("1", ["2"]):
        result = read(tmp_path, text, class_column=label, time_columns=times)
        assert (result.names, list(result.ns)) == (("248", "256"), [512, 514])
    assert read(tmp_path, text, time_columns=["wait", "size"]).names == ("Wait", "size")
    with pytest.raises(UserError, match="they are .*bits"):
        read(tmp_path, text, class_column="secret")


@pytest.mark.parametrize(
    ("gap", "stray", "verdict"),
    [(0, 0, Verdict.NO_LEAK), (50, 0, Verdict.LEAK), (0, 5000, Verdict.INCONCLUSIVE)],
)
def test_a_rare_class_is_left_out_unless_it_stands_apart(gap, stray, verdict):
    random = np.random.default_rng(2)
    classes = random.permutation(np.repeat([0, 1, 2, 3], [2000, 1000, 30, 1]))
    ns = random.normal(1000, 10, len(classes)) + gap * (classes == 1) + stray * (classes == 3)
    judgement = judge(classes, ns)
    assert judgement.verdict == verdict
    assert judgement.too_rare == (("2",) if stray else ("2", "3"))


@pytest.mark.parametrize("filler", [" ", "_", "1", "1 ", "(", ",", '"', "1,", "e", "'"])
@pytest.mark.parametrize("header", ["", "class,ns\n", "a,b\n1,2\n"])
def test_no_line_within_the_limits_takes_long(tmp_path, filler, header):
    line = f"1{filler * (16_000 // len(filler))}x"
    start = time.process_time()
    with pytest.raises(UserError):
        read(tmp_path, header + f"{line},{line[:300]}\n" * 5)
    assert time.process_time() - start < 1
