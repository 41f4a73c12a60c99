import pytest

from tests.gate.checks.running import check, places
from tests.gate.judging import judge
from tests.java import CALC, CALC_TEST, SOURCES, gradle_project, maven_project
from tests.projects import write

pytestmark = pytest.mark.slow

WRONG = {CALC: SOURCES[CALC].replace("a + b", "a - b")}
OUTCOMES = {"shop.CalcTest::adds": "failed", "shop.CalcTest::later": "skipped"}
OUTCOMES["shop.PageTest::addsZero"] = "passed"


@pytest.fixture
def gradle(use_tool, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("JAVA_HOME", str(use_tool("gradle").parent / "lib/jvm"))
    monkeypatch.setenv("GRADLE_USER_HOME", str(tmp_path_factory.mktemp("gradle")))
    return gradle_project()


async def test_maven_lists_the_tests_of_every_module_and_never_reads_an_old_report(tmp_path):
    result = await check(tmp_path, "maven", maven_project() | WRONG)
    assert (result.summary, result.tests) == ("1 failed", OUTCOMES)
    assert places(result) == [(CALC_TEST, 4, None)]
    assert result.findings[0].message == "expected:<3> but was:<-1>"

    result = await check(tmp_path, "maven", run="mvn -B -Dmaven.test.skip -pl core test")
    assert (result.status, result.idle, result.tests) == ("skipped", True, {})

    result = await check(tmp_path, "maven", {CALC: SOURCES[CALC].replace("a + b", "a + c")})
    assert (result.status, result.tests, places(result)) == ("failed", {}, [(CALC, 3, None)])


async def test_maven_fails_when_the_tests_end_their_jvm(tmp_path):
    exits = {CALC: SOURCES[CALC].replace("return", "if (b == 2) System.exit(0); return")}
    result = await check(tmp_path, "maven", maven_project() | exits)
    assert result.status == "failed"
    assert "forked VM terminated" in result.errors[0].message


async def test_maven_names_a_dependency_that_it_cannot_find(tmp_path):
    files = maven_project()
    result = await check(tmp_path, "maven", files | {"pom.xml": files["pom.xml"].replace("4.x", "0.1")})
    assert (result.status, "junit:junit:jar:0.1" in result.summary) == ("failed", True)


async def test_switching_mavens_tests_off_fails_even_under_a_plain_command(tmp_path):
    root = write(tmp_path, {"pom.xml": "<project><properties></properties></project>"})
    skip = {"pom.xml": ("<properties>", "<properties><maven.test.skip>true</maven.test.skip>")}
    verdict = await judge(root, skip, [{"name": "tests", "run": "grep -q maven.test.skip pom.xml"}])
    assert (verdict.status, "maven.test.skip" in verdict.reason) == ("failed", True)


async def test_a_fix_with_a_new_dependency_passes_under_maven(tmp_path):
    root = write(tmp_path, maven_project() | WRONG)
    hamcrest = "<groupId>org.hamcrest</groupId><artifactId>hamcrest</artifactId><version>debian</version>"
    added = ("</project>", f"<dependencies><dependency>{hamcrest}</dependency></dependencies></project>")
    checks = [{"name": "tests", "kind": "maven", "run": "mvn -B -pl core test"}]
    edits = {CALC: SOURCES[CALC], "core/pom.xml": added}
    verdict = await judge(root, edits, checks, task="Fix the failing test")
    assert verdict.checks[0].summary == "1 passed, 1 skipped"
    assert (verdict.status, verdict.evidence) == ("passed", "proven"), verdict.reason


async def test_gradle_runs_the_tests_of_every_project_even_when_they_are_up_to_date(tmp_path, gradle):
    for files in (gradle | WRONG, {}):
        result = await check(tmp_path, "gradle", files)
        assert (result.summary, result.tests) == ("1 failed", OUTCOMES)
        assert places(result) == [(CALC_TEST, 4, None)]

    result = await check(tmp_path, "gradle", {CALC: SOURCES[CALC].replace("a + b", "a + c")})
    assert (result.status, result.tests, places(result)) == ("failed", {}, [(CALC, 3, None)])
