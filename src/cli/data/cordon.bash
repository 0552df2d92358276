# Completions for cordon, which is asked what may come next.
# shellcheck shell=bash

_cordon() {
    local rest=${COMP_LINE:0:COMP_POINT} words=() starts=() i piece kind count candidate
    # Bash has also split the words at = and :, so join those pieces again.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        if ((i == 0)) || [[ $rest == [[:space:]]* ]]; then
            words+=('') starts+=("$i")
        fi
        rest=${rest#"${rest%%[![:space:]]*}"}
        piece=${rest:0:${#COMP_WORDS[i]}}
        words[-1]+=$piece
        rest=${rest:${#piece}}
    done

    COMPREPLY=()
    {
        read -r kind count
        while IFS=$'\t' read -r candidate _; do
            COMPREPLY+=("${candidate#"${words[-1]%"$2"}"}")
        done
    } < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)

    if [[ $kind == files ]]; then
        if ((${#COMPREPLY[@]} == 0)); then
            compopt -o default
        else
            # A workload names the project's files, and bash inserts these as they are.
            while IFS= read -r candidate; do
                printf -v candidate %q "$candidate"
                COMPREPLY+=("$candidate")
            done < <(compgen -f -- "$2")
        fi
        [[ ${COMPREPLY[0]-} == *: ]] && compopt -o nospace
    elif [[ $kind == command ]] && declare -F _command_offset >/dev/null; then
        _command_offset "${starts[-count]}"
    elif [[ $kind == command ]]; then
        ((count == 1)) && mapfile -t COMPREPLY < <(compgen -c -- "$2")
        compopt -o default
    fi
    return 0
}

complete -F _cordon cordon
