"""One small Java project in two modules, for Maven and for Gradle. Neither needs the network."""

import pytest

from scripts import tools

CALC = "core/src/main/java/shop/Calc.java"
CALC_TEST = "core/src/test/java/shop/CalcTest.java"
SOURCES = {
    ".gitignore": "target/\nbuild/\n",
    CALC: """package shop;
public class Calc {
    public static int add(int a, int b) { return a + b; }
}
""",
    CALC_TEST: """package shop;
import org.junit.*;
public class CalcTest {
    @Test public void adds() { Assert.assertEquals(3, Calc.add(1, 2)); }
    @Test @Ignore public void later() { }
}
""",
    "web/src/test/java/shop/PageTest.java": """package shop;
public class PageTest {
    @org.junit.Test public void addsZero() { org.junit.Assert.assertEquals(1, Calc.add(1, 0)); }
}
""",
}
_TOP = "<groupId>shop</groupId><artifactId>top</artifactId><version>1</version>"
_JUNIT = (
    "<dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>"
)
_CORE = "<dependency><groupId>shop</groupId><artifactId>core</artifactId><version>1</version></dependency>"


def _repository():
    return tools.maven_repository() or pytest.skip("the offline Maven repository comes from apt")


def _pom(inside):
    return f"<project><modelVersion>4.0.0</modelVersion>\n{inside}\n</project>\n"


def maven_project():
    repository = _repository()
    plugins = ""
    for name in ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin"):
        versions = [path.name for path in (repository / "org/apache/maven/plugins" / name).iterdir()]
        newest = max(versions, key=lambda version: [int(n) for n in version.split(".") if n.isdigit()])
        plugins += f"<plugin><artifactId>{name}</artifactId><version>{newest}</version></plugin>"
    java = (
        "<maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>"
    )
    return {
        **SOURCES,
        ".mvn/maven.config": f"--offline\n-Dmaven.repo.local={repository}\n",
        ".mvn/jvm.config": "-XX:TieredStopAtLevel=1\n",
        "pom.xml": _pom(
            f"{_TOP}<packaging>pom</packaging><modules><module>core</module><module>web</module></modules>"
            f"<properties>{java}</properties><dependencies>{_JUNIT}</dependencies>"
            f"<build><plugins>{plugins}</plugins></build>"
        ),
        "core/pom.xml": _pom(f"<parent>{_TOP}</parent><artifactId>core</artifactId>"),
        "web/pom.xml": _pom(
            f"<parent>{_TOP}</parent><artifactId>web</artifactId><dependencies>{_CORE}</dependencies>"
        ),
    }


def gradle_project():
    jars = "'/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar'"
    module = f"plugins {{ id 'java' }}\ndependencies {{ testImplementation files({jars}) }}\n"
    _repository()
    return {
        **SOURCES,
        "settings.gradle": "include 'core', 'web'\n",
        "gradle.properties": "org.gradle.caching=true\norg.gradle.jvmargs=-XX:TieredStopAtLevel=1\n",
        "core/build.gradle": module,
        "web/build.gradle": module + "dependencies { implementation project(':core') }\n",
    }
