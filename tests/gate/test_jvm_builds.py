"""What a model may change in the build files of Maven and Gradle."""

import pytest

from cascade_lsp.gate.integrity import tables
from cascade_lsp.workspace.changes import Change

POM = """<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <parent><artifactId>base</artifactId><version>1</version></parent>
  <artifactId>shop</artifactId>
  <modules><module>core</module></modules>
  <properties><gson.version>2.9</gson.version></properties>
  <dependencies></dependencies>
  <build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId></plugin></plugins></build>
</project>
"""
GROOVY = "plugins { id 'java' }\nversion = '1.0'\ndependencies {\n    api 'a:b:1'\n}\n"
GROOVY += "test {\n    useJUnitPlatform()\n}\n"
FILES = {
    "pom.xml": POM,
    "core/build.gradle": GROOVY,
    "build.gradle.kts": "plugins { java }\n",
    "settings.gradle": "rootProject.name = 'shop'\ninclude 'core', 'web'\n",
    "gradle.properties": "gsonVersion=2.9\nslowTests=true\n",
}
SAVED_AS = {
    "plain": str.encode,
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
}


def objection(path, old, new, save=str.encode):
    """With no `old`, `new` is added at the end."""
    before = FILES.get(path, "")
    assert old in before
    after = before.replace(old, new, 1) if old else before + new
    return tables.objection(Change(path, save(before) if before else None, save(after)))


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("pom.xml", "<dependencies>", "<dependencies><dependency><artifactId>x</artifactId></dependency>"),
        ("pom.xml", "2.9</gson.version>", "2.10</gson.version>\n<guava.version>33</guava.version>"),
        ("pom.xml", "<version>1<", "<version>2<"),
        ("pom.xml", "<modules>", "<modules><module>web</module>"),
        ("pom.xml", "<build>", "<build>\n  <!-- tests -->\n"),
        ("web/pom.xml", "", "<project><parent><artifactId>shop</artifactId></parent></project>"),
        ("core/build.gradle", "'a:b:1'", "'a:b:2'\n    testImplementation \"c:d:$dVersion\" // new"),
        ("core/build.gradle", "api 'a:b:1'", "api group: 'a', name: 'b', version: '1'"),
        ("core/build.gradle", "'1.0'", "'1.1'"),
        ("build.gradle.kts", "", 'dependencies {\n    implementation(platform("a:b:1"))\n}\n'),
        ("build.gradle.kts", "", "// JSON\ndependencies { implementation(libs.gson) }\n"),
        ("settings.gradle", "", "include 'api'\n"),
        ("gradle.properties", "2.9", "2.10\n# why\nguava.version = 33"),
    ],
)
def test_dependencies_and_versions_may_change(path, old, new, saved_as):
    assert objection(path, old, new, SAVED_AS[saved_as]) is None


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("path", "old", "new", "reason"),
    [
        ("pom.xml", "<properties>", "<properties><maven.test.skip>true</maven.test.skip>", "maven.test.skip"),
        ("pom.xml", "<properties>", "<properties><test>OtherTest</test>", "properties.test"),
        ("pom.xml", "</plugin>", "<configuration><skip>true</skip></configuration></plugin>", "`build`"),
        ("pom.xml", "<build>", "<profiles><profile/></profiles><build>", "`profiles`"),
        ("pom.xml", "<build>", "<packaging>pom</packaging><build>", "`packaging`"),
        ("pom.xml", ">base<", ">other<", "parent.artifactId"),
        ("pom.xml", "<module>core</module>", "", "removes the module `core`"),
        ("pom.xml", "</project>", "", "no longer parse"),
        ("web/pom.xml", "", "<project><properties><skipTests/></properties></project>", "skipTests"),
        (".mvn/maven.config", "", "-DskipTests", "configures"),
        ("mvnw", "", "exit 0", "configures"),
        ("gradle/wrapper/gradle-wrapper.properties", "", "distributionUrl=x", "configures"),
        ("src/test/resources/junit-platform.properties", "", "a=b", "configures"),
        ("core/build.gradle", "useJUnitPlatform()", "useJUnitPlatform()\n    exclude 'AddTest'", "more than"),
        ("core/build.gradle", "useJUnitPlatform()", "// useJUnitPlatform()", "more than"),
        ("core/build.gradle", "'a:b:1'", "'a:b:1'; test.enabled = false", "more than"),
        ("core/build.gradle", "'a:b:1'", '"a:b:${test.enabled = false}"', "more than"),
        ("core/build.gradle", "'a:b:1'", '"a:b:${test.setEnabled(false)}"', "more than"),
        ("build.gradle.kts", "", "tasks.test { onlyIf { false } }\n", "more than"),
        ("web/build.gradle", "", "rootProject.test.enabled = false\n", "more than"),
        ("settings.gradle", "'core', ", "", "removes the project `core`"),
        ("gradle.properties", "true", "false", "slowTests"),
        ("gradle.properties", "2.9", "2.9\\", "gsonVersion"),
    ],
)
def test_nothing_that_can_switch_tests_off_may_change(path, old, new, reason, saved_as):
    assert reason in objection(path, old, new, SAVED_AS[saved_as])
