#compdef cordon
# Completions for cordon, which is asked what may come next.

_cordon() {
    local -a answer whole unfinished
    local line name about ret=1
    answer=("${(@f)$(${(Q)words[1]/#\~\//$HOME/} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")

    if [[ $answer[1] == command\ * ]]; then
        local skipped=$((CURRENT - ${answer[1]#command }))
        shift $skipped words
        ((CURRENT -= skipped))
        _normal
        return
    fi

    for line in "${(@)answer[2,-1]}"; do
        name=${line%%$'\t'*} about=${line#*$'\t'}
        if [[ $name == *: ]]; then
            unfinished+=($name)
        else
            whole+=("$name${about:+:$about}")
        fi
    done
    _describe cordon whole && ret=0
    compadd -S '' -a unfinished && ret=0
    if [[ $answer[1] == files ]]; then
        compset -P 1 '--*='
        _files && ret=0
    fi
    return ret
}

if [[ $funcstack[1] == _cordon ]]; then
    _cordon "$@"
else
    compdef _cordon cordon
fi
