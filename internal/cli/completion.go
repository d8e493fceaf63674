package cli

import (
	"fmt"
	"strings"
)

// The scripts are static. urfave/cli's own run the program with the words typed
// so far, which after "--" would start the job.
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

func bashCompletion() string {
	var values, commands strings.Builder
	for _, o := range Options {
		pattern := strings.Join(o.Spellings(), "|")
		if o.takesPath() {
			fmt.Fprintf(&values, "    %s) compopt -o default; return ;;\n", pattern)
		} else if o.Arg != "" {
			fmt.Fprintf(&values, "    %s) words='%s' ;;\n", pattern, strings.Join(o.Choices, " "))
		}
	}
	for _, c := range Commands {
		words := strings.Fields(c.words())
		for _, o := range c.Options() {
			words = append(words, "--"+o.Name)
		}
		fmt.Fprintf(&commands, "    '%s') words='%s' ;;\n", c.Name, strings.Join(words, " "))
	}
	return fmt.Sprintf(`_redlock_run() {
  local current=${COMP_WORDS[COMP_CWORD]} command='' words='' i
  COMPREPLY=()
  for ((i = 1; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      --)
        compopt -o default 2>/dev/null
        ((i + 1 == COMP_CWORD)) && COMPREPLY=($(compgen -c -- "$current"))
        return 0 ;;
      %s) command=${command:-${COMP_WORDS[i]}} ;;
    esac
  done
  case $command in
%s  esac
  case ${COMP_WORDS[COMP_CWORD - 1]} in
%s  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -F _redlock_run redlock-run
`, subcommandNames("|"), &commands, &values)
}

func zshCompletion() string {
	escape := strings.NewReplacer("[", `\[`, "]", `\]`, ":", `\:`)
	var commands strings.Builder
	for _, c := range Commands {
		fmt.Fprintf(&commands, "    ('%s') _arguments", c.Name)
		for _, o := range c.Options() {
			var value string
			switch {
			case o.takesPath():
				value = ":" + o.Arg + ":_files"
			case len(o.Choices) > 0:
				value = ":value:(" + strings.Join(o.Choices, " ") + ")"
			case o.Arg != "":
				value = ":" + o.Arg + ": "
			}
			for _, spelling := range o.Spellings() {
				fmt.Fprintf(&commands, " \\\n      %s", shellQuote("*"+spelling+"["+escape.Replace(o.summary())+"]"+value))
			}
		}
		fmt.Fprintf(&commands, " \\\n      '*:argument:(%s)' ;;\n", c.words())
	}
	return fmt.Sprintf(`#compdef redlock-run
_redlock-run() {
  local end=${words[(i)--]}
  if ((end < CURRENT)); then
    shift $end words
    ((CURRENT -= end))
    _normal
    return
  fi
  case "${${words[2,CURRENT-1]}[(r)(%s)]}" in
%s  esac
}
if [[ $funcstack[1] == _redlock-run ]]; then _redlock-run "$@"; else compdef _redlock-run redlock-run; fi
`, subcommandNames("|"), &commands)
}

func fishCompletion() string {
	var out strings.Builder
	out.WriteString(`function __redlock_run_in
    set -l words (commandline -opc)
    contains -- -- $words; and return 1
    set -l found (string match -r -- '^(?:` + subcommandNames("|") + `)$' $words)
    test "$found[1]" = "$argv[1]"
end
complete -c redlock-run -n 'test (commandline -opc)[-1] = --' -a '(__fish_complete_command)'
complete -c redlock-run -n 'not contains -- -- (commandline -opc)' -f
`)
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
