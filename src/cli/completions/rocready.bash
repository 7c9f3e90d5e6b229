# Completes rocready's words in bash, by asking it.
_rocready() {
    local line=${COMP_LINE:0:COMP_POINT} piece candidate files=
    local -a words=("")

    # bash breaks words at = and :, so join what the line has together.
    for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
        if [[ $line == [[:space:]]* ]]; then
            words+=("")
            line=${line#"${line%%[![:space:]]*}"}
        fi
        words[-1]+=${line:0:${#piece}}
        line=${line:${#piece}}
    done

    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        case $candidate in
        :files) files=yes ;;
        *) COMPREPLY+=("${candidate#"${words[-1]%"$2"}"}") ;;
        esac
    done < <("${1/#\~\//$HOME/}" completion --words -- "${words[@]:1}" 2>/dev/null)

    if [[ $files && ${#COMPREPLY[@]} -gt 0 ]]; then
        compopt -o filenames
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
    elif [[ $files ]]; then
        compopt -o default
    fi
}

complete -F _rocready rocready
