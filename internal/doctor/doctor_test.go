package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redlock-run/redlock-run/internal/conn"
)

func TestEachCommandThatTheLockNeedsIsTried(t *testing.T) {
	modules, _ := filepath.Glob("../../lock/lua/*.lua")
	steps, _ := filepath.Glob("../../lock/lua/steps/*.lua")
	if len(modules) == 0 || len(steps) == 0 {
		t.Fatal("the script has moved")
	}
	for _, path := range slices.Concat(modules, steps) {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, call := range regexp.MustCompile(`redis\.call\('(\w+)'`).FindAllStringSubmatch(string(source), -1) {
			tries := func(trial string) bool { return strings.EqualFold(strings.Fields(trial)[0], call[1]) }
			if !slices.ContainsFunc(essentialTrials, tries) {
				t.Errorf("%s calls %s, which essentialTrials lacks", path, call[1])
			}
		}
	}
}

func TestWhatInfoLeavesOutIsNeverOK(t *testing.T) {
	servers, err := conn.Open(conn.Config{URLs: []string{"h:1"}})
	if err != nil {
		t.Fatal(err)
	}
	info := conn.ParseInfo("uptime_in_seconds:1\r\n")
	target := target{server: servers[0], route: servers[0].Route("k"), info: info, scriptInfo: info}
	for i, check := range []func(){target.checkTopology, target.checkEpoch, target.checkEviction, target.checkPersistence, target.checkReplicas} {
		if check(); len(target.findings) != i+1 || target.findings[i].Level != Warn {
			t.Fatalf("check %d left %+v", i, target.findings)
		}
	}
}
