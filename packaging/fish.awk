# Writes the completions for fish.

function quoted(text) {
    return "'" replace(replace(text, "\\", "\\\\"), "'", "\\'") "'"
}

function write_option(name, key,    line) {
    line = "complete -c kerntap -n '__kerntap_runs " name "' -l " substr(long[key], 3)
    if (short[key])
        line = line " -s " substr(short[key], 2)
    if (value[key] != "" && !is_optional[key]) {
        line = line (value[key] ~ /^(FILE|FOLDER)/ ? " -r" : " -x")
        if (name == "record")
            takers = takers " " long[key] (short[key] ? " " short[key] : "")
    }
    if (choices[key] != "")
        line = line (is_optional[key] ? " -f" : "") " -a " quoted(choices[key])
    print line " -d " quoted(meaning[key])
}

END {
    print "# Generated from kerntap's help."
    print "function __kerntap_runs\n    set -l words (commandline -opc)\n    test \"$words[2]\" = $argv[1]\nend"
    for (c = 1; c <= command_count; c++) {
        print "complete -c kerntap -n __fish_use_subcommand -f -a " commands[c] " -d " quoted(summary[commands[c]])
        for (i = 1; i <= option_count[commands[c]]; i++)
            write_option(commands[c], commands[c] SUBSEP i)
    }
    print "complete -c kerntap -n '__kerntap_runs record' -a '(__fish_complete_subcommand --fcs-skip=2" takers ")'"
}
