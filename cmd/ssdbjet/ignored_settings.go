package main

import (
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const variablePrefix = "SSDBJET_"

// variableName returns the environment variable of a flag.
func variableName(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// warnOfIgnoredSettings logs what the user has set, and the command will not use.
// It logs no values, since any of them may be a password.
func warnOfIgnoredSettings(c *cli.Context, log *slog.Logger) {
	flags := allFlags(c.App.Commands)
	for _, name := range unknownVariables(os.Environ(), flags) {
		log.Warn("this environment variable is unknown, and is ignored", "name", name, "nearest", nearestVariable(name, flags))
	}
	// Only the parent context still has the command's arguments unparsed.
	rawArgs := c.Lineage()[1].Args().Tail()
	for _, name := range overriddenFlags(c.Command, rawArgs) {
		log.Warn("this flag takes one value, so only the last that was given counts", "flag", "--"+name)
	}
	for _, flag := range c.Command.Flags {
		name := flag.Names()[0]
		plain, isFile := strings.CutSuffix(name, "-file")
		if isFile && len(nonEmptyValues(c, name)) > 0 && len(nonEmptyValues(c, plain)) > 0 {
			log.Warn("this flag, or its variable, is ignored in favour of --"+name, "flag", "--"+plain)
		}
	}
}

func allFlags(commands []*cli.Command) []cli.Flag {
	var flags []cli.Flag
	for _, command := range commands {
		flags = slices.Concat(flags, command.Flags, allFlags(command.Subcommands))
	}
	return flags
}

// kubernetesVariable matches the NAME=VALUE pairs that Kubernetes adds for a
// service whose name begins with ssdbjet.
var kubernetesVariable = regexp.MustCompile(`^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|` +
	`PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)`)

// unknownVariables returns the names in an environment that look like ours, and
// that none of the flags has.
func unknownVariables(environment []string, flags []cli.Flag) []string {
	var unknown []string
	for _, pair := range environment {
		name, _, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(strings.ToUpper(name), variablePrefix) || kubernetesVariable.MatchString(pair) {
			continue
		}
		if !slices.ContainsFunc(flags, func(flag cli.Flag) bool { return variableName(flag.Names()[0]) == name }) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

// nearestVariable returns the known variable that is most like an unknown one, or
// "" if they have nothing in common.
func nearestVariable(unknown string, flags []cli.Flag) string {
	asFlag := strings.ToLower(strings.ReplaceAll(unknown[len(variablePrefix):], "_", "-"))
	nearest := cli.SuggestFlag(flags, asFlag, true)
	if nearest == "" {
		return ""
	}
	return variableName(strings.TrimLeft(nearest, "-"))
}

// overriddenFlags returns the flags that take one value, but that args gives
// several different values. args must be in the order that flagsFirst makes.
func overriddenFlags(command *cli.Command, args []string) []string {
	var overridden []string
	values := map[string]string{}
	for len(args) > 0 && args[0] != "--" {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		args = args[1:]
		if !takesValue(command, name) {
			continue
		}
		if !hasValue && len(args) > 0 {
			value = args[0]
			args = args[1:]
		}
		earlier, seen := values[name]
		if seen && earlier != value && !repeatable(command, name) && !slices.Contains(overridden, name) {
			overridden = append(overridden, name)
		}
		values[name] = value
	}
	return overridden
}
