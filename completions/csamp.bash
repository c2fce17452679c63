# shellcheck shell=bash
# Bash completion for csamp, csamp-report and csamp-symbolize. The options, their value
# types and the formats come from the program's own --help.

_csamp_add_matches() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

_csamp_complete_paths() {
    compopt -o filenames 2>/dev/null
    _csamp_add_matches "$1"
}

_csamp_complete_processes() {
    local processes=(/proc/[0-9]*)
    _csamp_add_matches -W "${processes[*]#/proc/}"
}

_csamp_complete_value() {
    case $1:${value_types[$1]} in
    --format:*) _csamp_add_matches -W "$formats" ;;
    --sort:*) _csamp_add_matches -W 'self total' ;;
    --engine:*) _csamp_add_matches -W 'ptrace perf' ;;
    *:FILE | *:BINARY | *:OLD) _csamp_complete_paths -f ;;
    *:DIR) _csamp_complete_paths -d ;;
    *:PID) _csamp_complete_processes ;;
    esac
}

_csamp_complete_operand() {
    case ${program##*/}:${operands[0]-}:${#operands[@]} in
    csamp::0) _csamp_add_matches -W "${subcommands[*]}" ;;
    csamp:run:1) if [[ $current == */* ]]; then _csamp_complete_paths -f; else _csamp_add_matches -c; fi ;;
    csamp:ctl:1 | csamp:top:1) _csamp_complete_processes ;;
    csamp:ctl:2) _csamp_add_matches -W 'start stop dump status quit' ;;
    *) _csamp_complete_paths -f ;;
    esac
}

_csamp_read_help() {
    local line name
    local option='^ +((-[[:alnum:]]), )?(--[[:alnum:]-]+)( ([A-Z][^ ]*))?'
    local usage='^([Uu]sage:| +) csamp ([a-z]+) '
    while IFS= read -r line; do
        if [[ $line =~ $option ]]; then
            for name in ${BASH_REMATCH[2]} "${BASH_REMATCH[3]}"; do
                value_types[$name]=${BASH_REMATCH[5]}
            done
        elif [[ $line =~ $usage ]]; then
            subcommands+=("${BASH_REMATCH[2]}")
        elif [[ $line == Formats:* ]]; then
            formats=${line#Formats:}
        fi
    done < <("${program/#\~\//$HOME/}" --help 2>/dev/null)
}

_csamp() {
    local program=$1 current=${COMP_WORDS[COMP_CWORD]} formats='' pending_option='' word
    local -a subcommands=() operands=()
    local -A value_types=()
    COMPREPLY=()
    _csamp_read_help
    # Bash splits --option=value into three words.
    [[ $current == = ]] && current=
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $word == = ]]; then
            continue
        elif [[ $pending_option ]]; then
            pending_option=
        elif [[ $word == -* ]]; then
            [[ ${value_types[$word]-} ]] && pending_option=$word
        else
            operands+=("$word")
        fi
        # The remaining words are arguments of the profiled command.
        if [[ ${operands[0]-} == run && ${#operands[@]} -gt 1 ]]; then
            _csamp_complete_paths -f
            return
        fi
    done
    if [[ $pending_option ]]; then
        _csamp_complete_value "$pending_option"
    elif [[ $current == -* ]]; then
        _csamp_add_matches -W "${!value_types[*]}"
    else
        _csamp_complete_operand
    fi
}

complete -F _csamp csamp csamp-report csamp-symbolize
