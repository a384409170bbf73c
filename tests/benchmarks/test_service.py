from benchmarks.service.__main__ import build_parser, rows
from benchmarks.service.jobs import SmallModels


def test_every_part_runs_at_a_small_scale_and_leaves_nothing(tmp_path):
    flags = f"--jobs 4 --clients 2 --listed 120 --gigabytes 0.002 --folder={tmp_path}"
    table = {row.what: row.measured for row in rows(build_parser().parse_args(flags.split()))}
    assert table["Whole artifacts of 4 jobs from 2 clients"] == "4"
    assert table["A page of a list of 120 jobs"].endswith(" ms")
    assert not list(tmp_path.iterdir())


def test_only_a_jobs_own_result_counts_as_whole(tmp_path):
    models = SmallModels(tmp_path)
    assert not models.is_result(1, models.model(1))
    assert not models.is_result(1, b"")
