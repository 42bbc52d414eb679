package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// The names of all commands and flags are written into each script, so that
// pressing Tab never runs ssdbjet.
const (
	bashScript = `_ssdbjet() {
  local word=${COMP_WORDS[COMP_CWORD]} choices=
  if ((COMP_CWORD == 1)); then
    choices="%s"
  elif [[ $word == -* ]]; then
    case ${COMP_WORDS[1]} in
%s    esac
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _ssdbjet ssdbjet
`
	zshScript = `_ssdbjet() {
  local choices=
  if ((CURRENT == 2)); then
    choices="%s"
  elif [[ $PREFIX == -* ]]; then
    case $words[2] in
%s    esac
  fi
  compadd -- ${=choices} || _files
}
compdef _ssdbjet ssdbjet
`
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print a shell's completion script",
		ArgsUsage:   "bash|zsh|fish",
		Description: "Load it with `source <(ssdbjet completion bash)`, the same for zsh, or `ssdbjet completion fish | source`.",
		Action:      printCompletion,
	}
}

func printCompletion(c *cli.Context) error {
	commands := c.App.VisibleCommands()
	var script string
	switch strings.Join(c.Args().Slice(), " ") {
	case "bash":
		script = fillScript(bashScript, commands)
	case "zsh":
		script = fillScript(zshScript, commands)
	case "fish":
		script = fishScript(commands)
	default:
		return errors.New("completion takes bash, zsh or fish")
	}
	_, err := fmt.Fprint(c.App.Writer, script)
	return err
}

// fillScript puts the commands' names and flags into bashScript or zshScript.
func fillScript(template string, commands []*cli.Command) string {
	names := "--help --version"
	cases := ""
	for _, command := range commands {
		var flags []string
		for _, flag := range command.VisibleFlags() {
			flags = append(flags, "--"+flag.Names()[0])
		}
		names += " " + command.Name
		cases += fmt.Sprintf("      %s) choices=%q ;;\n", command.Name, strings.Join(flags, " "))
	}
	return fmt.Sprintf(template, names, cases)
}

func fishScript(commands []*cli.Command) string {
	var script strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&script, "complete -c ssdbjet -f -n __fish_use_subcommand -a %s -d %q\n", command.Name, command.Usage)
		for _, flag := range command.VisibleFlags() {
			fmt.Fprintf(&script, "complete -c ssdbjet -n '__fish_seen_subcommand_from %s' -l %s\n", command.Name, flag.Names()[0])
		}
	}
	return script.String()
}
