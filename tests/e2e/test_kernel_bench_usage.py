"""opgate-bench's command line: options, descriptors, batch files and templates."""

import os

import pytest

from support.kernel_bench import Run, passing, refusal

QUICK = "--mode=perf --fix-times-per-prb=3"


def as_run(command, cwd=None):
    """Each case's line, less the program's name and the threads."""
    lines = [case.line.split()[1:] for case in passing(command, cwd=cwd).cases]
    return [" ".join(word for word in line if "--threads" not in word) for line in lines]


DESCRIPTORS = {
    "conv": {
        "ic3ih8oc4kh3": "mb2ic3ih8iw8oc4oh6ow6kh3kw3ph0pw0",
        "mb1_ic3oc4_ih8oh8kh3_n'net:conv_1'": "mb1ic3ih8iw8oc4oh8ow8kh3kw3ph1pw1nnet:conv_1",
        "ic3ih8oc4oh4kh1sh2": "mb2ic3ih8iw8oc4oh4ow4kh1kw1sh2sw2ph0pw0",
        "ic3ih8iw5oc4kh3kw1sh2ph1": "mb2ic3ih8iw5oc4oh4ow5kh3kw1sh2sw1ph1pw0",
        "g2ic4iw9oc6kw3dw1": "g2mb2ic4iw9oc6ow5kw3pw0dw1",
        "ic2id4oc2kd3pd1": "mb2ic2id4ih4iw4oc2od4oh4ow4kd3kh3kw3pd1ph1pw1",
    },
    "matmul": {
        "3x4:4x5": "3x4:4x5",
        "2x1x3x4:6x4x5:2x6x3x5_nscores": "2x1x3x4:1x6x4x5_nscores",
        "m3n5k4": "3x4:4x5",
        "mb2_m3_k4_n5_n7th": "2x3x4:2x4x5_n7th",
    },
    "rnn": {
        "sic8": "l1t1mb2sic8",
        "l2t10mb1sic16nspeech": "l2t10mb1sic16nspeech",
        "l2_t3_sic8_slc5_dhc8_nl3t4": "l2t3mb2sic8slc5nl3t4",
    },
}


@pytest.mark.parametrize("driver", DESCRIPTORS)
def test_descriptors_get_their_defaults(driver):
    expected = list(DESCRIPTORS[driver].values())
    for given in (DESCRIPTORS[driver], expected):
        run = passing(f"--{driver} {' '.join(given)}")
        assert [case.descriptor for case in run.cases] == expected


def test_mb_overrides_the_batch():
    run = passing(
        "--mb=3 mb9ic2iw4oc2kw1 --rnn mb9sic4 --matmul 9x2x4:9x4x5 9x2x4:4x5 2x4:4x5 mb1m2n5k4"
        " --mb=0 9x2x4:4x5"
    )
    assert [case.descriptor for case in run.cases] == [
        "mb3ic2iw4oc2ow4kw1pw0",
        "l1t1mb3sic4",
        "3x2x4:3x4x5",
        "3x2x4:1x4x5",
        "3x2x4:1x4x5",
        "3x2x4:3x4x5",
        "9x2x4:1x4x5",
    ]


def test_an_option_holds_until_reset():
    lines = as_run(
        "--rnn sic4 --alg=VANILLA_GRU --direction=sum --mb=5 sic4 sic6 --prop=FWD_D --reset sic4"
    )
    assert lines == [
        "--rnn --alg=VANILLA_RNN --activation=RELU l1t1mb2sic4",
        "--rnn --alg=VANILLA_GRU --direction=sum l1t1mb5sic4",
        "--rnn --alg=VANILLA_GRU --direction=sum l1t1mb5sic6",
        "--rnn --alg=VANILLA_RNN --activation=RELU l1t1mb2sic4",
    ]


def test_reset_keeps_the_driver_mode_template_and_verbosity():
    run = passing(
        "--rnn --mode=perf --perf-template=T,%d -v1 --mb=7 --reset --max-ms-per-prb=1 sic4"
    )
    assert run.lines[-3].startswith("run: opgate-bench --mode=perf --rnn")
    assert run.lines[-2] == "T,l1t1mb2sic4"


def test_lists_multiply():
    lines = as_run("--matmul --mb=2,3 --attr-post-ops=,relu 4x4:4x4")
    assert lines == [
        f"--matmul {post_ops}{mb}x4x4:1x4x4"
        for mb in (2, 3)
        for post_ops in ("", "--attr-post-ops=relu ")
    ]


def test_old_and_new_attributes_mean_the_same():
    new = (
        "--matmul --cfg=u8s8f32 --scaling=per_oc --attr-scales=src:common:2+wei:per_oc:0.5"
        " --attr-zero-points=src:common:3+wei:common:-2 --attr-post-ops=sum:2+clip:-1e10:6+relu:0.1"
        " 4x4:4x4"
    )
    old = (
        "--matmul --dt=u8:s8:f32 --attr=\"oscale=per_oc:0.5*;scales='src:common:2';"
        "post_ops='sum:2;clip:-1e+10:6;relu:0.1;';zero_points=src:3*_wei:-2;\" 4x4:4x4"
    )
    assert as_run(old) == as_run(new) == [new]


def test_threads_default_to_the_cpus_that_it_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        run = passing(f"{QUICK} --perf-template=%threads% --rnn sic4 --threads=3 sic4")
    finally:
        os.sched_setaffinity(0, allowed)
    assert run.lines[:2] == ["1", "3"]


REFUSALS = {
    "--rnn --cfg=u8u8u8u8 --scaling=common sic8": "only for --alg=VANILLA_LSTM, not VANILLA_RNN",
    "--rnn --alg=LBR_GRU --cfg=f32u8f32f32 --scaling=per_oc sic8": "VANILLA_LSTM, not LBR_GRU",
    "--rnn --alg=VANILLA_LSTM --cfg=u8u8u8u8 sic8": "needs --scaling=common or --scaling=per_oc",
    "--matmul --cfg=f32s8f32 4x4:4x4": "needs --scaling=common or --scaling=per_oc",
    "--rnn --prop=BWD_DW sic8": "no backward kernels",
    "--rnn --alg=LSTM sic8": '"LSTM" is not one of VANILLA_RNN, VANILLA_LSTM',
    "--rnn --cfg=u8s8u8 sic8": "--rnn has no cfg u8s8u8",
    "--cfg=f16": '"f16" is no cfg',
    "--rnn --with-peephole=true sic8": "only --alg=VANILLA_LSTM has peepholes",
    "--rnn sic8 --directon=sum": "the nearest is --direction",
    "--mb": "needs a value",
    "--mb=-1": "not a whole number",
    "--threads=0": "not a whole number",
    "--allow-unimpl=maybe": "not one of false, true",
    "--attr-post-ops=relu+sqrt": '"sqrt" is not one of relu',
    "--attr-post-ops=clip:2:1": "lower bound",
    "--attr-post-ops=" + "relu+" * 13: "more than 12 post-ops",
    "--attr=post_ops": 'needs "="',
    "--attr-scales=wei:common:0": "not positive",
    "--attr-zero-points=src:common:3 ic2iw2oc2kw1": "src cannot have the zero point 3",
    "--matmul --attr-post-ops=add:f32:4 4x4:4x4": "mask 4",
    "--matmul --stag=acb 4x4:4x4": "does not have 2 axes",
    "--backend=native ic2iw2oc2kw1": "needs --mode=perf",
    "--perf-template=%n,%q": 'unknown field at "%q"',
    "--perf-template=%dir%": 'unknown field at "%dir%"',
    "--rnn": "no problem descriptor",
}


@pytest.mark.parametrize("command", REFUSALS)
def test_wrong_usage_is_named(command):
    assert REFUSALS[command] in refusal(command)


BAD_DESCRIPTORS = {
    "--rnn l2t3mb1": "lacks sic",
    "--rnn l2t3sic8x4": '"x4" does not start',
    "--rnn t-3sic8": '"t-3sic8" does not start',
    "--rnn t0sic8": "t must be at least 1",
    "--rnn sic8sic9": "sic is given twice",
    "--rnn sic8dhc9": "dhc must equal sic",
    "--rnn l2000000sic8": "too large",
    "--rnn t99999999999999999999sic8": "too large",
    "--rnn sic2000000000": "too large",
    "--rnn l1000sic40000": "too large",
    "--conv ic3oc4": "lacks ih",
    "--conv ic3ih8iw9oc4kh3": "lacks kw",
    "--conv g2ic3ih8oc4kh3": "g must divide",
    "--conv ic3ih2oc4kh3": "larger than its padded input",
    "--conv ic3ih9oc4oh2kh3": "oh2 is too small",
    "--conv ic1ih9oc1kh2147483647dh2147483647oh1": "too large",
    "--conv mb2147483647ic2147483647id2147483647oc1kd1": "too large",
    "--matmul 3x4": "expected MxK:KxN",
    "--matmul 3x4:5x6": "K is 4 on the left and 5 on the right",
    "--matmul 2x3x4:5x4x6": "batch dimensions",
    "--matmul 3x4:4x5:3x6": "the result is [3,5]",
    "--matmul 3x4:4x": "needs a number",
    "--matmul m3k4": "lacks n",
    "--matmul 2000000000x1:1x2000000000": "too large",
}


@pytest.mark.parametrize("command", BAD_DESCRIPTORS)
def test_a_bad_descriptor_is_quoted(command):
    message = refusal(command)
    assert f'"{command.split()[1]}"' in message
    assert BAD_DESCRIPTORS[command] in message


def test_batch_files_nest_and_are_read_as_people_save_them(tmp_path):
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets/shapes").write_bytes(b'sic4n"first one"\rsic6 # it\'s the last')
    (tmp_path / "sets/all").write_bytes(
        b"\xef\xbb\xbf# cells\r\n--rnn\t--alg=VANILLA_GRU,\\\r\n   LBR_GRU\r\n\r\n"
        b"--batch=shapes \\\r\n--alg=VANILLA_LSTM --batch=shapes\r\n"
    )
    cases = passing("--mb=3 --batch=sets/all sic8", cwd=tmp_path).cases
    first, second = "l1t1mb3sic4nfirst one", "l1t1mb3sic6"
    assert [(case.line.split()[3], case.descriptor) for case in cases] == [
        ("--alg=VANILLA_GRU", first),
        ("--alg=LBR_GRU", first),
        ("--alg=VANILLA_GRU", second),
        ("--alg=LBR_GRU", second),
        ("--alg=VANILLA_LSTM", first),
        ("--alg=VANILLA_LSTM", second),
        ("--alg=VANILLA_LSTM", "l1t1mb3sic8"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"--rnn\r\nsic4\r\n\r\nsic", 'a:4: cannot read the --rnn descriptor "sic"'),
        (b"\n--batch=b", 'a:2: b:1: cannot read the batch file "./a": it includes itself'),
        (b"--batch=c", 'a:1: cannot read the batch file "c": No such file'),
        (b"--batch=.", "Is a directory"),
        (b'--rnn sic4n"open\nsic4n"', 'a:1: the quote " is not closed'),
        ("--rnn sic4".encode("utf-16"), "UTF-16"),
        (b"--rnn \x1b[2J", r"\u001b[2J"),
    ],
)
def test_a_bad_batch_file_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    (tmp_path / "b").write_text("--batch=./a")
    assert message in refusal("--batch=a", tmp_path)


@pytest.mark.parametrize(
    ("problem", "operations"),
    [
        ("--conv g2mb3ic4ih5iw5oc6oh3ow3kh3kw3ph0pw0nx", 2 * 3 * 6 * 3 * 3 * 2 * 3 * 3),
        ("--matmul 2x3x4:1x4x5_nx", 2 * 2 * 3 * 4 * 5),
        ("--rnn --alg=VANILLA_LSTM l2t3mb5sic8slc6nx", 2 * 3 * 5 * 4 * 8 * (6 + 8 + 8 + 8)),
    ],
)
def test_the_template_gives_consistent_figures(problem, operations):
    short = "%n,%d,%-t,%0t,%+t,%-Gp,%O,%i,100%%"
    named = "%name%,%desc%,%-time%,%0time%,%+time%,%-Gflops%,%ops%,%impl%,100%%"
    run = passing(f"{QUICK} --perf-template='{short} {named}' {problem}")
    by_letter, by_name = run.lines[0].split()
    assert by_letter == by_name
    name, descriptor, *figures, _, percent = by_letter.split(",")
    best, mean, worst, speed, count = map(float, figures)
    assert (name, descriptor, count, percent) == ("x", problem.split()[-1], operations, "100%")
    assert 0 < best <= mean <= worst
    assert speed == pytest.approx(operations / best / 1e6, rel=1e-4)


def test_help():
    assert "--perf-template" in Run("--help").out
    assert "usage: opgate-bench" in refusal("")
