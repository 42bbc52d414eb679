// Package manual tests the README and the pages under docs. It has no code
// besides its tests.
//
// tasks_test.go runs every page in docs/tasks the way a reader would, in a real
// shell with real processes. Start reading there. links_test.go checks the links
// and the index.
//
// A task page has one heading for each step, such as "## 1. Start the master",
// and each step has at least one of these code blocks:
//
//   - An "sh" block runs once, and every command in it must succeed.
//   - A "console" block holds checks. Each line that begins with "$ " is a
//     command, and the lines below it are the expected output, in which "..."
//     matches any text within one line. The test repeats the command until the
//     output matches, so the command must be safe to repeat. This is how a task
//     waits for a node.
//
// The commands must name every port that they use, because the test replaces
// those ports with free ones. See ports_test.go.
package manual
