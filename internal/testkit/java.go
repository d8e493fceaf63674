package testkit

import (
	"os/exec"
	"path/filepath"
)

// StartJava runs a source file, named from the top of the checkout, with the
// libraries of java/pom.xml. It needs a JDK and Maven, which fetches them.
func StartJava(t T, source string, args ...string) *Process {
	t.Helper()
	classpath := filepath.Join(t.TempDir(), "classpath")
	maven := exec.Command("mvn", "-B", "-q", "dependency:build-classpath", "-Dmdep.outputFile="+classpath)
	maven.Dir = filepath.Join(Root(), "internal", "testkit", "java")
	Run(t, "fetching the Java libraries", maven)
	options := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", "@" + classpath, filepath.Join(Root(), source)}
	return Start(t, exec.Command("java", append(options, args...)...))
}
