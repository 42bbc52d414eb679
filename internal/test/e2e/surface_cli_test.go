package e2e

import (
	"regexp"
	"slices"
	"strings"
)

// This file collects the surface facts about subcommands, flags and environment variables.

var (
	helpCommand  = regexp.MustCompile(`^   ([a-z][a-z, -]*?)  `)
	helpFlag     = regexp.MustCompile(`(?:^|, )(--?[a-z][a-z-]*)( [^-\[, ]+)?`)
	helpVariable = regexp.MustCompile(`\$(SSDBJET_[A-Z_]+)`)
	helpDefault  = regexp.MustCompile(`\(default: ([^)]+)\)`)
)

// observeHelp records the subcommands and flags of a command, and of all commands below it. The help text
// is a reliable source, because it is generated from the definitions that parse the command line.
func (s *surface) observeHelp(command ...string) {
	name := strings.Join(append([]string{"ssdbjet"}, command...), " ")
	help := mustRunWith(s.t, s.program, append(slices.Clone(command), "--help")...)
	section := ""
	for line := range strings.Lines(help) {
		if line != "\n" && !strings.HasPrefix(line, " ") {
			section = strings.TrimSpace(line)
		}
		if strings.HasSuffix(section, "OPTIONS:") {
			s.recordFlag(name, strings.TrimSpace(line))
		}

		match := helpCommand.FindStringSubmatch(line)
		if section != "COMMANDS:" || match == nil {
			continue
		}

		aliases := strings.Split(match[1], ", ")
		for _, alias := range aliases {
			s.record("cli %s %s", name, alias)
		}

		if aliases[0] != "help" {
			s.observeHelp(append(slices.Clone(command), aliases[0])...)
		}
	}
}

// recordFlag records what one line of a command's help says about a flag.
func (s *surface) recordFlag(command, line string) {
	syntax, about, _ := strings.Cut(line, "  ")
	for _, match := range helpFlag.FindAllStringSubmatch(syntax, -1) {
		flag := "cli " + command + " " + match[1]
		if match[2] == "" {
			s.record("%s is a switch", flag)
		} else {
			s.record("%s takes a value", flag)
		}

		if strings.Contains(syntax, "[") {
			s.record("%s may be repeated", flag)
		}
		for _, variable := range helpVariable.FindAllStringSubmatch(about, -1) {
			s.record("%s is also $%s", flag, variable[1])
		}

		// Only these defaults are promised. The others are tuning, which a later release may change.
		promised := []string{"--dir", "--listen", "--addr", "--nats", "--nats-listen", "--ack", "--from"}
		isPromised := slices.Contains(promised, match[1])

		if value := helpDefault.FindStringSubmatch(about); value != nil && isPromised {
			s.record("%s defaults to %s", flag, strings.Trim(value[1], `"`))
		}
	}
}
