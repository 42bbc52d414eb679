package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// The scripts hold the names themselves, so a Tab never runs a command.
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
		Action: func(c *cli.Context) (err error) {
			names := "--help --version"
			cases := ""
			for _, command := range c.App.VisibleCommands() {
				var flags []string
				for _, flag := range command.VisibleFlags() {
					flags = append(flags, "--"+flag.Names()[0])
				}
				names += " " + command.Name
				cases += fmt.Sprintf("      %s) choices=%q ;;\n", command.Name, strings.Join(flags, " "))
			}
			var script string
			switch strings.Join(c.Args().Slice(), " ") {
			case "bash":
				script = fmt.Sprintf(bashScript, names, cases)
			case "zsh":
				script = fmt.Sprintf(zshScript, names, cases)
			case "fish":
				for _, command := range c.App.VisibleCommands() {
					script += fmt.Sprintf("complete -c ssdbjet -f -n __fish_use_subcommand -a %s -d %q\n", command.Name, command.Usage)
					for _, flag := range command.VisibleFlags() {
						script += fmt.Sprintf("complete -c ssdbjet -n '__fish_seen_subcommand_from %s' -l %s\n", command.Name, flag.Names()[0])
					}
				}
			default:
				return errors.New("completion takes bash, zsh or fish")
			}
			_, err = fmt.Fprint(c.App.Writer, script)
			return err
		},
	}
}
