# shellcheck shell=bash disable=SC2154
_kerntap_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
    [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace 2>/dev/null
}

# When nothing is offered, bash completes the names of files.
_kerntap() {
    local command=${COMP_WORDS[1]} current=${COMP_WORDS[COMP_CWORD]} option='' has_options=1 i word
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        _kerntap_offer -W "$_kerntap_commands --help --version" -- "$current"
        return 0
    fi
    # Bash makes a word of each = and :, so the value of an option may be several words.
    for ((i = 2; i <= COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == [=:] ]]; then
            option=${COMP_WORDS[i - 1]}
        elif ((i == COMP_CWORD)); then
            break
        elif [[ -n $option ]]; then
            option=
        elif [[ $word == -- ]]; then
            has_options=
        elif [[ -n ${_kerntap_takes_value["$command $word"]:-} ]]; then
            option=$word
        elif [[ $word != -* && $command == record ]]; then
            return 0 # the program's own words
        fi
    done
    if [[ -n $option ]]; then
        _kerntap_offer -W "${_kerntap_choices["$command $option"]:-}" -- "${current#=}"
    elif [[ $current == -* && -n $has_options ]]; then
        _kerntap_offer -W "${_kerntap_options[$command]:-}" -- "$current"
    elif [[ $command == record && $current != */* ]]; then
        _kerntap_offer -c -- "$current"
    fi
    return 0
}
complete -o default -F _kerntap kerntap
