package cli

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c completionCommand) Run() error {
	fmt.Print(Completion(c.Shell))
	return nil
}

// Completion returns the script for bash, zsh or fish. It is made from the commands' own definitions.
func Completion(shell string) string {
	var script strings.Builder
	write := func(format string, args ...any) { fmt.Fprintf(&script, format+"\n", args...) }
	map[string]func(writer, []*kong.Node){"bash": forBash, "zsh": forZsh, "fish": forFish}[shell](write, newParser().Model.Children)
	return script.String()
}

type writer func(format string, args ...any)

// words returns a command's flags, and the choices for its argument.
func words(command *kong.Node) string {
	list := []string{"--help"}
	for _, flag := range command.Flags {
		list = append(list, "--"+flag.Name)
	}
	for _, argument := range command.Positional {
		list = append(list, choices(argument))
	}
	return strings.TrimSpace(strings.Join(list, " "))
}

func choices(value *kong.Value) string { return strings.ReplaceAll(value.Enum, ",", " ") }

func takesFile(flag *kong.Flag) bool { return flag.PlaceHolder == "FILE" }

// summary returns the first sentence of a help text, without what a shell would read as its own.
func summary(help string) string {
	first, _, _ := strings.Cut(help+" ", ". ")
	return strings.NewReplacer("'", "", ":", ",", "[", "", "]", "").Replace(first)
}

func forBash(write writer, commands []*kong.Node) {
	write("_sluice() {\n  local word=${COMP_WORDS[COMP_CWORD]} words=\n  case $COMP_CWORD:${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD-1]} in")
	var names []string
	for _, command := range commands {
		names = append(names, command.Name)
	}
	write("    1:*) words='--help %s' ;;", strings.Join(names, " "))
	for _, command := range commands {
		for _, flag := range command.Flags {
			if takesFile(flag) {
				write("    *:%s:--%s) ;; # with no words, bash offers files", command.Name, flag.Name)
			} else {
				write("    *:%s:--%s) words='%s' ;;", command.Name, flag.Name, choices(flag.Value))
			}
		}
		write("    *:%s:*) words='%s' ;;", command.Name, words(command))
	}
	write("  esac\n  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\ncomplete -o default -F _sluice sluice")
}

func forZsh(write writer, commands []*kong.Node) {
	write("#compdef sluice\nif (( CURRENT == 2 )); then\n  local -a commands=(")
	for _, command := range commands {
		write("    '%s:%s'", command.Name, summary(command.Help))
	}
	write("  )\n  _describe command commands\n  return\nfi\nshift words\n(( CURRENT-- ))\ncase $words[1] in")
	for _, command := range commands {
		line := "_arguments --help"
		for _, flag := range command.Flags {
			action := "(" + choices(flag.Value) + ")"
			if takesFile(flag) {
				action = "_files"
			}
			line += fmt.Sprintf(" '--%s=[%s]:%s:%s'", flag.Name, summary(flag.Help), flag.Name, action)
		}
		for _, argument := range command.Positional {
			line += fmt.Sprintf(" ':%s:(%s)'", argument.Name, choices(argument))
		}
		write("  %s) %s ;;", command.Name, line)
	}
	write("esac")
}

func forFish(write writer, commands []*kong.Node) {
	write("complete -c sluice -f")
	for _, command := range commands {
		write("complete -c sluice -n __fish_use_subcommand -a %s -d '%s'", command.Name, summary(command.Help))
		within := "complete -c sluice -n '__fish_seen_subcommand_from " + command.Name + "'"
		for _, flag := range command.Flags {
			values := "-x -a '" + choices(flag.Value) + "'"
			if takesFile(flag) {
				values = "-r -F"
			}
			write("%s -l %s %s -d '%s'", within, flag.Name, values, summary(flag.Help))
		}
		for _, argument := range command.Positional {
			write("%s -a '%s'", within, choices(argument))
		}
	}
}
