package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

const deploy = "echo deploying; exec cat"

func TestPagesShowWhatTheCommandsPrint(t *testing.T) {
	binary := testkit.BuildUnderTest(t)
	for page, play := range map[string]func(*transcript){
		"../README.md":  playTwoDeploys,
		"schedules.md":  playSkipAndRerun,
		"locks.md":      playBusyAndFrozen,
		"operations.md": playOnCall,
	} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			play(newTranscript(t, binary, page))
		})
	}
}

func playTwoDeploys(s *transcript) {
	s.program("deploy.sh", deploy)
	first, second := s.begin(), s.begin()
	s.run(0) // status
	first.finish()
	second.Screen.Await("deploying")
	second.finish()
	s.run(0) // history
}

func playSkipAndRerun(s *transcript) {
	s.env = append(s.env, "TZ="+afternoonZone())
	s.program("backup.sh", `echo backing up; exit "${1:-0}"`)
	s.run(0) // web-1 runs it
	s.run(0) // web-2 skips it

	s.shell("redlock-run forget --key backup && redlock-run --key backup --once-per '0 2 * * *' -- ./backup.sh 1").ExpectExit(1)
	s.run(0) // status
	s.run(0) // --run-now
	s.shell("redlock-run status --key backup --once-per '0 2 * * *' --max-age 26h").ExpectExit(0)
}

func playBusyAndFrozen(s *transcript) {
	s.program("deploy.sh", deploy)
	s.shell("exec redlock-run --key deploy -m 'release 1.4' -- ./deploy.sh").Await("deploying")
	s.run(75)
	s.begin().Kill() // it waits

	s.program("migrate.sh", "echo migration 12 failed; exit 1")
	s.run(1)
}

func playOnCall(s *transcript) {
	s.program("deploy.sh", deploy)
	release := func(version string) *testkit.Process {
		return s.shell("exec redlock-run --key deploy --wait 10m -m 'release " + version + "' -- ./deploy.sh")
	}
	release("1.3").Finish()
	stuck := release("1.4")
	stuck.Await("deploying")
	waiter := release("1.5")
	s.expectQueued(waiter, "deploy")

	s.run(0) // list
	s.run(0) // status
	s.run(0) // cancel
	waiter.ExpectExit(79)
	s.run(0) // release
	stuck.ExpectExit(76)

	dead := release("1.6")
	dead.Await("deploying")
	dead.Kill()
	testkit.Eventually(s.t, "Redis to miss the holder", func() bool {
		return s.shell("redlock-run status --key deploy | grep 'not responding'").Wait() == 0
	})
	s.run(0) // release --dead
	s.run(0) // history

	s.run(0) // acquire
	s.begin().finish()
	s.run(0) // release
	s.run(0) // doctor
}

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	pages, err := filepath.Glob("*.md")
	testkit.Must(t, err)
	for _, page := range append(pages, "../README.md", "../CHANGELOG.md") {
		text, err := os.ReadFile(page)
		testkit.Must(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([\w-]*)\)`).FindAllStringSubmatch(string(text), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.Contains(anchors(t, target), link[2]) {
				t.Errorf("%s links to %s#%s, which does not exist", page, link[1], link[2])
			}
		}
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	text, err := os.ReadFile(page)
	testkit.Must(t, err)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(strings.ToLower(string(text)), -1) {
		names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading[1], ""), " ", "-"))
	}
	return names
}
