"""TensorCast's operator tables."""

import csv
from pathlib import Path

import pytest

import aclbench
from aclbench.store.reader import Store
from aclbench.sweep.expand import expand
from aclbench.sweep.files import read_sweep
from profiles import write_csv
from stores import store_run, timed

HEADER = [
    *("OP State", "Input Shapes", "Input Data Types", "Input Formats", "Output Shapes", "Output Data Types"),
    *("Output Formats", "Average Duration(us)", "Profiling Average Duration(us)", "Runtime avg_seq_len"),
]
FOLDER = "data/ATLAS_800_A3_752T_128G_DIE/vllm_ascend/vllm0.18.0_torch2.9.0_cann8.5"


def row(shapes, out, us, in_model="", formats=None, length=""):
    count = shapes.count(";") + 1
    formats = formats or ";".join(["ND"] * count)
    return [
        "dynamic",
        shapes,
        ";".join(["DT_BF16"] * count),
        formats,
        out,
        "DT_BF16",
        "ND",
        us,
        in_model,
        length,
    ]


def table(path, *rows):
    return write_csv(path, [HEADER, *rows])


def imported(path, **options):
    return aclbench.load(*aclbench.import_runs(path, **options)["run_id"]).set_index("case_id")


def test_products_get_their_sizes_bytes_and_flops_with_the_weight_as_n_by_k():
    rows = [row("8,64;32,64", "8,32", 2), row("64,64;64,64", "64,64", 4)]
    rows.append(row("8,64;2,4,16,16", "8,32", 1, formats="ND;FRACTAL_NZ"))
    found = imported(table("MatMulV2.csv", *rows), soc="910B3")
    assert found[["sizes", "device_us", "bytes", "flops"]].T.to_dict("list") == {
        "Matmul/bfloat16/8x64+64x32/contiguous+transposed": ["M=8,N=32,K=64", 2, 5632, 32768],
        "Matmul/bfloat16/64x64/contiguous+transposed": ["M=64,N=64,K=64", 4, 24576, 524288],
        "MatmulWeightNz/bfloat16/8x64+64x32": ["M=8,N=32,K=64", 1, 5632, 32768],
    }
    assert set(zip(found["source"], found["soc"], found["bound"], strict=True)) == {
        ("table", "Ascend910B3", "memory")
    }
    assert found["cache"].isna().all()


def test_the_time_alone_goes_before_that_in_a_model_and_zero_is_none(caplog):
    rows = [
        row("1", "1", 2, 9),
        row("2", "2", 0, 7),
        row("3", "3", "", ""),
        row("4", "4", 0, 0),
        row("1", "1", 2, 9),
    ]
    found = imported(table("Tanh.csv", *rows))
    assert found[["device_us", "flags"]].to_numpy().tolist() == [[2, ""], [7, "in_model"]]
    assert "left out 2 rows with no time" in caplog.text


def test_rows_that_no_case_settles_stay_kernels_and_none_is_lost_or_averaged(cli):
    table("db/Attend.csv", *(row("4,8", "4,8", us, length=n) for us, n in ((1, 128), (2, 256), (3, 256))))
    table("db/MatMulV2.csv", row("8,64;32,64", "8,32", 4), row("8,64;32,64", "8,999", 6))
    table("db/MatMulV3.csv", row("8,64;32,64", "8,32", 5))
    found = imported("db")
    assert found["device_us"].to_dict() == {
        "Matmul/bfloat16/8x64+64x32/contiguous+transposed": 4,
        "kernel:Attend/bfloat16/4x8/runtimeavgseqlen=128": 1,
        "kernel:Attend/bfloat16/4x8/runtimeavgseqlen=256": 2,
        "kernel:Attend/bfloat16/4x8/runtimeavgseqlen=256,row=2": 3,
        "kernel:MatMulV2/bfloat16/8x64+32x64/out_shape=8x999": 6,
        "kernel:MatMulV3/bfloat16/8x64+32x64/out_shape=8x32": 5,
    }
    assert sorted(found["device_us"][found["flops"].notna()]) == [4, 5]
    Path("again.csv").write_text(cli("show", "latest", "--format", "csv").out)
    aclbench.import_runs("again.csv", results="other")
    assert list(aclbench.load(results="other")["case_id"]) == list(found.index)


@pytest.mark.parametrize(
    ("folder", "mapping", "soc", "expected"),
    [
        (FOLDER, "", None, ("ATLAS_800_A3_752T_128G_DIE", "A3", "8.5")),
        (FOLDER, "", "910_9391", ("Ascend910_9391", "A3", "8.5")),
        (
            "copy",
            'device: ATLAS_800_A2_280T_64G\ncann_version: "8.3"\n',
            None,
            ("ATLAS_800_A2_280T_64G", "A2", "8.3"),
        ),
        ("ascend_910b/vllm-ascend/0.18.0", "", None, ("unknown", None, None)),
    ],
)
def test_the_soc_is_only_what_the_files_or_the_user_say(cli, folder, mapping, soc, expected):
    table(f"in/{folder}/Tanh.csv", row("8", "8", 2))
    Path(f"in/{folder}/op_mapping.yaml").write_text(mapping)
    done = cli("import", "in", *(["--soc", soc] if soc else []))
    manifest = Store(None).find("latest").manifest
    assert (manifest.soc, manifest.family, manifest.cann) == expected
    assert manifest.peak_gbps == (1760 if soc == "910_9391" else None)
    assert ("give --soc" in done.text) == (soc is None)
    assert "skipped 1 already stored" in cli("import", "in", *(["--soc", soc] if soc else [])).text


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        ([row("8", "8", "fast")], 'Tanh.csv:2: the duration "fast"'),
        ([row("8", "8", 0)], "no row with a time"),
    ],
)
def test_a_table_without_usable_times_is_refused(cli, rows, told):
    done = cli("import", table("Tanh.csv", *rows))
    assert (done.code, told in done.text, Path("results").exists()) == (2, True, False)


def test_a_clone_without_git_lfs_is_told_so(cli):
    Path("op_mapping.yaml").touch()
    Path("Add.csv").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    for path in (".", "Add.csv"):
        assert "git lfs pull" in cli("import", path).text


def test_its_sweep_has_no_calls_and_a_run_of_it_meets_the_table():
    path = table("db/MatMulV2.csv", row("8,64;32,64", "8,32", 2), row("8,64;64,64", "8,64", 4))
    assert aclbench.cases(path, "db", output="s.yaml")["count"].tolist() == [1, 1]
    swept = expand(sweep := read_sweep(Path("s.yaml")))
    assert (sweep.step, [one.calls for one in swept]) == (None, [None, None])
    theirs = aclbench.import_runs(path)["run_id"][0]
    assert list(
        aclbench.compare(theirs, store_run("results", [timed(one, 8) for one in swept]).id)["ratio"]
    ) == [4, 2]


def test_the_real_table_keeps_every_time(shared):
    found = imported(shared / "data/tensorcast")
    with (shared / "data/tensorcast/MatMulV2.csv").open(encoding="utf-8-sig") as file:
        theirs = [
            (
                *map(int, line["Input Shapes"].replace(";", ",").split(",")[:3]),
                float(line["Average Duration(us)"]),
            )
            for line in csv.DictReader(file)
        ]
    assert (
        list(found[["size_M", "size_K", "size_N", "device_us"]].itertuples(index=False, name=None)) == theirs
    )
    assert list(found["flops"]) == [2 * m * k * n for m, k, n, _ in theirs]
    assert list(found["bytes"]) == [2 * (m * k + k * n + m * n) for m, k, n, _ in theirs]
    assert set(found["layout"]) == {"contiguous+transposed"}
