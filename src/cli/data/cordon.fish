# Completions for cordon, which is asked what may come next.

function __cordon_complete
    set -l words (commandline -opc)
    set -l partial (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    set -l answer ($program __complete $words "$partial" 2>/dev/null)

    switch "$answer[1]"
        case 'command *'
            set -l first (string replace 'command ' - -- $answer[1])
            set -l line (string escape -- $words) "$partial"
            complete -C (string join ' ' -- $line[$first..-1] | string collect -a)
        case files
            # As for a command that has no completions of its own.
            complete -C "__cordon_none $partial"
    end
    string join \n -- $answer[2..]
end

complete -c cordon -f -a '(__cordon_complete)'
