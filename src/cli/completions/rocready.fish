# Completes rocready's words in fish, by asking it.
function __rocready_complete
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l word (commandline --current-token --cut-at-cursor)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])

    for line in ($program completion --words -- $words[2..] "$word" 2>/dev/null)
        if test "$line" = :files
            # What fish offers for a command that it does not know is the files.
            complete --do-complete "__rocready_no_such_command $word"
        else
            printf '%s\n' $line
        end
    end
end

complete --command rocready --no-files --arguments '(__rocready_complete)'
