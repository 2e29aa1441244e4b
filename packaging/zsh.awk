# Writes the completion function for zsh.

function quoted(text) {
    return "'" replace(text, "'", "'\\''") "'"
}

function escaped(text) {
    return replace(replace(replace(text, "[", "\\["), "]", "\\]"), ":", "\\:")
}

function write_option(key,    tail, action) {
    action = choices[key] != "" ? "(" choices[key] ")" : value[key] ~ /^(FILE|FOLDER)/ ? "_files" : " "
    tail = "[" escaped(meaning[key]) "]"
    if (value[key] != "")
        tail = tail (is_optional[key] ? "::" : ":") escaped(value[key]) ":" action
    if (short[key])
        print "        " quoted("*" short[key] tail) " \\"
    print "        " quoted("*" long[key] (value[key] == "" ? "" : is_optional[key] ? "=-" : "=") tail) " \\"
}

END {
    print "#compdef kerntap\n# Generated from kerntap's help.\n\nlocal -a subcommands=("
    for (c = 1; c <= command_count; c++)
        print "    " quoted(commands[c] ":" summary[commands[c]])
    print ")\nif ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n    _describe command subcommands\n    return\nfi"
    print "shift words\n((CURRENT--))\ncase $words[1] in"
    for (c = 1; c <= command_count; c++) {
        name = commands[c]
        print name ")\n    _arguments -S " (name == "record" ? "-A '-*' " : "") "\\"
        for (i = 1; i <= option_count[name]; i++)
            write_option(name SUBSEP i)
        print "        " (name == "record" ? "'*:::program:_normal'" : "'*:file:_files'") "\n    ;;"
    }
    print "esac"
}
