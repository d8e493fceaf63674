package main

import "testing"

func TestRulesCatchBrokenLocks(t *testing.T) {
	for _, c := range []struct {
		name, output string
		rule         rule
		isSound      bool
	}{
		{"in turn, printed out of order", "5 6\n1 2\n3 4\n", exclusive, true},
		{"overlap", "1 4\n3 5\n6 7\n", exclusive, false},
		{"a job did not run", "1 2\n3 4\n", exclusive, false},
		{"two slots", "1 9\n2 3\n4 5\n", rule{atOnce: 2, inAll: unlimited}, true},
		{"three in two slots", "1 9\n2 5\n4 6\n", rule{atOnce: 2, inAll: unlimited}, false},
		{"once", "1 2\n", rule{atOnce: 1, inAll: 1}, true},
		{"twice", "1 2\n3 4\n", rule{atOnce: 1, inAll: 1}, false},
	} {
		spans, err := parseSpans(c.output)
		if err != nil {
			t.Fatal(err)
		}
		if err := c.rule.check(spans, 3); (err == nil) != c.isSound {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}
