package cli

import (
	"fmt"
	"strings"
)

// The scripts are static. urfave/cli's own run the program with the words typed
// so far, which after "--" would start the job. For the same reason, a job's
// arguments complete as files and not by its own rules, which may run it.
func (in *invocation) completion() error {
	switch strings.ToLower(strings.Join(in.operands, "")) {
	case "bash":
		return output(bashCompletion())
	case "zsh":
		return output(zshCompletion())
	case "fish":
		return output(fishCompletion())
	}
	return failf(exitUsage, "completion needs a shell: bash, zsh or fish")
}

func subcommandNames(separator string) string {
	var names []string
	for _, c := range Commands[1:] {
		names = append(names, c.Name)
	}
	return strings.Join(names, separator)
}

// valuedOptions returns the options after which "status" is a value and no subcommand.
func valuedOptions(separator string) string {
	var spellings []string
	for _, o := range Options {
		if o.Arg != "" {
			spellings = append(spellings, o.Spellings()...)
		}
	}
	return strings.Join(spellings, separator)
}

// words returns what may be typed as an argument of the command, besides options.
func (c Command) words() string {
	switch c.Name {
	case "":
		return subcommandNames(" ")
	case "completion":
		return "bash zsh fish"
	}
	return ""
}

func (o Option) takesPath() bool { return o.Arg == "FILE" || o.Arg == "DIR" }

func (o Option) summary() string {
	first, _, _ := strings.Cut(o.Usage, ". ")
	return strings.TrimSuffix(first, ".")
}

// Bash splits words at "=" and ":", and the version in macOS has no compopt.
const bashScript = `_redlock_run() {
  local previous=${COMP_WORDS[COMP_CWORD - 1]} command='' words='' i
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  COMPREPLY=()
  for ((i = 1; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      --)
        compopt -o default -o filenames 2>/dev/null
        if ((i + 1 == COMP_CWORD)); then
          local IFS=$'\n'
          COMPREPLY=($(compgen -c -- "$2"))
        fi
        return 0 ;;
      %s)
        case ${COMP_WORDS[i - 1]} in
          =|:|%s) ;;
          *) command=${command:-${COMP_WORDS[i]}} ;;
        esac ;;
    esac
  done
  case $command in
%s  esac
  case $previous in
    :) words='' ;;
%s  esac
  COMPREPLY=($(compgen -W "$words" -- "$2"))
}
complete -F _redlock_run redlock-run
`

func bashCompletion() string {
	var commands, values strings.Builder
	for _, c := range Commands {
		words := strings.Fields(c.words())
		for _, o := range c.Options() {
			words = append(words, spell(o.Name))
		}
		fmt.Fprintf(&commands, "    '%s') words='%s' ;;\n", c.Name, strings.Join(words, " "))
	}
	for _, o := range Options {
		pattern := strings.Join(o.Spellings(), "|")
		if o.takesPath() {
			fmt.Fprintf(&values, "    %s) words=''; compopt -o default 2>/dev/null ;;\n", pattern)
		} else if o.Arg != "" {
			fmt.Fprintf(&values, "    %s) words='%s' ;;\n", pattern, strings.Join(o.Choices, " "))
		}
	}
	return fmt.Sprintf(bashScript, subcommandNames("|"), valuedOptions("|"), &commands, &values)
}

// The last line lets the script be either autoloaded or sourced.
const zshScript = `#compdef redlock-run
_redlock-run() {
  local command i
  for ((i = 2; i < CURRENT; i++)); do
    case $words[i] in
      (--)
        if ((i + 1 < CURRENT)) || [[ $PREFIX == */* ]]; then _files; else _command_names -e; fi
        return ;;
      (%s) command=${command:-$words[i]} ;;
      (%s) ((i++)) ;;
    esac
  done
  case $command in
%s  esac
}
if [[ $funcstack[1] == _redlock-run ]]; then _redlock-run "$@"; else compdef _redlock-run redlock-run; fi
`

func zshCompletion() string {
	var commands strings.Builder
	for _, c := range Commands {
		fmt.Fprintf(&commands, "    ('%s') _arguments", c.Name)
		for _, o := range c.Options() {
			for _, spelling := range o.Spellings() {
				fmt.Fprintf(&commands, " \\\n      %s", shellQuote(zshSpec(o, spelling)))
			}
		}
		fmt.Fprintf(&commands, " \\\n      '*:argument:(%s)' ;;\n", c.words())
	}
	return fmt.Sprintf(zshScript, subcommandNames("|"), valuedOptions("|"), &commands)
}

// zshSpec describes one spelling of an option to _arguments.
func zshSpec(o Option, spelling string) string {
	help := "[" + strings.NewReplacer("[", `\[`, "]", `\]`, ":", `\:`).Replace(o.summary()) + "]"
	action := " " // only show the value's name
	switch {
	case o.Arg == "":
		return "*" + spelling + help
	case o.takesPath():
		action = "_files"
	case len(o.Choices) > 0:
		action = "(" + strings.Join(o.Choices, " ") + ")"
	}
	if strings.HasPrefix(spelling, "--") {
		spelling += "=" // the value may follow an equals sign
	}
	return "*" + spelling + help + ":" + o.Arg + ":" + action
}

const fishScript = `function __redlock_run_in
    set -l command ''
    set -l previous ''
    for word in (commandline -opc)
        test "$word" = --; and return 1
        if test -z "$command"; and contains -- $word %s; and not contains -- $previous %s
            set command $word
        end
        set previous $word
    end
    test "$command" = "$argv[1]"
end
complete -c redlock-run -n 'test (commandline -opc)[-1] = --' -a '(__fish_complete_command)'
complete -c redlock-run -n 'not contains -- -- (commandline -opc)' -f
`

func fishCompletion() string {
	var out strings.Builder
	fmt.Fprintf(&out, fishScript, subcommandNames(" "), valuedOptions(" "))
	for _, c := range Commands {
		start := fmt.Sprintf("complete -c redlock-run -n '__redlock_run_in %s'", c.Name)
		if c.words() != "" {
			fmt.Fprintf(&out, "%s -a '%s'\n", start, c.words())
		}
		for _, o := range c.Options() {
			fmt.Fprintf(&out, "%s -l %s -d %s", start, o.Name, shellQuote(o.summary()))
			if o.Short != "" {
				out.WriteString(" -s " + o.Short)
			}
			if o.takesPath() {
				out.WriteString(" -r -F")
			} else if o.Arg != "" {
				fmt.Fprintf(&out, " -x -a '%s'", strings.Join(o.Choices, " "))
			}
			out.WriteString("\n")
		}
	}
	return out.String()
}
