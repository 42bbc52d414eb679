package manual

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// action is one thing that a task tells its reader to run: either a whole "sh"
// block, or one command of a "console" block.
type action struct {
	// line is where the action's code block begins on its page.
	line   int
	script string
	// isCheck is true for a command of a "console" block, whose output must match want.
	isCheck bool
	want    string
}

var stepHeadingPattern = regexp.MustCompile(`^(\d+)\. `)

// parseTask returns a task's actions in order. It fails if the page has a step
// or a code block that the test would not run.
func parseTask(p page) ([]action, error) {
	if err := checkSteps(p); err != nil {
		return nil, err
	}

	var actions []action
	for _, block := range p.blocks {
		switch {
		case !stepHeadingPattern.MatchString(block.heading):
			return nil, fmt.Errorf("line %d: the code block is outside a numbered step", block.line)
		case block.language == "sh":
			actions = append(actions, action{line: block.line, script: block.text})
		case block.language == "console" && strings.HasPrefix(block.text, "$ "):
			actions = append(actions, parseChecks(block)...)
		default:
			return nil, fmt.Errorf(`line %d: the code block is neither "sh" nor "console" with a command`, block.line)
		}
	}
	return actions, nil
}

// checkSteps fails unless the steps are numbered 1, 2, 3 and so on, and each has a code block.
func checkSteps(p page) error {
	steps := 0
	for _, heading := range p.headings {
		match := stepHeadingPattern.FindStringSubmatch(heading)
		if match == nil {
			continue
		}

		steps++
		if match[1] != strconv.Itoa(steps) {
			return fmt.Errorf("the step %q should have the number %d", heading, steps)
		}
		if !slices.ContainsFunc(p.blocks, func(b codeBlock) bool { return b.heading == heading }) {
			return fmt.Errorf("the step %q has no commands", heading)
		}
	}
	if steps == 0 {
		return errors.New("the page has no numbered steps")
	}
	return nil
}

// parseChecks splits a "console" block into its commands and their expected outputs.
func parseChecks(block codeBlock) []action {
	var checks []action
	for line := range strings.Lines(block.text) {
		if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
			checks = append(checks, action{line: block.line, script: command, isCheck: true})
		} else {
			checks[len(checks)-1].want += line
		}
	}
	return checks
}

// outputMatches reports whether got is the output that a page shows as want. In
// want, "..." matches any text within one line.
func outputMatches(got, want string) bool {
	literal := regexp.QuoteMeta(strings.TrimSpace(want))
	pattern := strings.ReplaceAll(literal, regexp.QuoteMeta("..."), ".*")
	got = strings.TrimSpace(strings.ReplaceAll(got, "\r\n", "\n"))
	return regexp.MustCompile("^" + pattern + "$").MatchString(got)
}

func TestAPageThatWouldNotRunIsRefused(t *testing.T) {
	const step = "## 1. Start\n```sh\ntrue\n```\n"
	if _, err := parseTask(parsePage(step)); err != nil {
		t.Fatalf("a valid page is refused: %v", err)
	}

	for name, text := range map[string]string{
		"no steps":               "# Title\nSome prose.\n",
		"a step without a block": step + "## 2. Stop\nSome prose.\n",
		"a skipped number":       step + "## 3. Stop\n```sh\ntrue\n```\n",
		"a block outside a step": step + "## Notes\n```sh\ntrue\n```\n",
		"an unknown language":    step + "```bash\ntrue\n```\n",
		"output with no command": step + "```console\nOK\n```\n",
	} {
		if _, err := parseTask(parsePage(text)); err == nil {
			t.Errorf("a page with %s is accepted", name)
		}
	}
}

func TestOutputMustMatchInFull(t *testing.T) {
	for _, test := range []struct {
		got, want string
		matches   bool
	}{
		{got: "SYNC\n", want: "SYNC\n", matches: true},
		{got: "equal (3 rows)\n", want: "equal (...)\n", matches: true},
		{got: "OUT_OF_SYNC\n", want: "SYNC\n", matches: false},
		{got: "equal\nan error\n", want: "equal...\n", matches: false},
		{got: "", want: "SYNC\n", matches: false},
	} {
		if outputMatches(test.got, test.want) != test.matches {
			t.Errorf("outputMatches(%q, %q) is not %v", test.got, test.want, test.matches)
		}
	}
}
