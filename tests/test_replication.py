import pages
import pytest
import saved_runs

import caseback
from replication.page import write


@pytest.mark.slow
def test_the_page_of_results_has_every_verdict_of_a_run_and_its_figures(tmp_path):
    run = pages.small_run(tmp_path / "run", name="lab/tiny")
    lines = write([run.folder.path], tmp_path).read_text(encoding="utf-8").splitlines()
    for finding in run.findings:
        rows = [line for line in lines if line.startswith("|") and f"`{finding.id}`" in line]
        assert rows and finding.verdict in rows[0].split("|")[-2], finding.id
    images = [line.rpartition("(")[2][:-1] for line in lines if line.startswith("![")]
    assert images and all((tmp_path / path).stat().st_size for path in images)


def test_a_run_that_does_not_verify_is_not_published(tmp_path):
    run = saved_runs.unpack(2, tmp_path, "with-page") / "run"
    assert caseback.verify(run)
    findings = run / "findings.json"
    findings.write_bytes(findings.read_bytes().replace(b'"supported"', b'"refuted"', 1))
    with pytest.raises(caseback.CasebackError, match="does not verify"):
        write([run], tmp_path)
    assert not (tmp_path / "results.md").exists()
