#compdef rocready
# Completes rocready's words in zsh, by asking it.
_rocready() {
    local line word files= outcome=1
    local -a candidates

    for line in ${(f)"$(${(Q)words[1]/#\~\//$HOME/} completion --words -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"}; do
        word=${line%%$'\t'*}
        case $line in
        :files) files=yes ;;
        *$'\t'*) candidates+=("${word//:/\\:}:${line#*$'\t'}") ;;
        *) candidates+=("${word//:/\\:}") ;;
        esac
    done

    _describe rocready candidates && outcome=0
    if [[ -n $files ]]; then
        compset -P 1 '--[^=]#='
        _files && outcome=0
    fi
    return outcome
}

# It is either loaded from fpath, or sourced.
if [[ $funcstack[1] == _rocready ]]; then _rocready "$@"; else compdef _rocready rocready; fi
