# Writes the tables that completion.bash reads.

END {
    print "# Completion of kerntap for bash. The tables are generated from its help."
    for (c = 1; c <= command_count; c++) {
        name = commands[c]
        names = names " " name
        options = options "\n    [" name "]='"
        for (i = 1; i <= option_count[name]; i++) {
            key = name SUBSEP i
            options = options " " long[key] (value[key] == "" || is_optional[key] ? "" : "=")
            if (choices[key] != "")
                values = values "\n    ['" name " " long[key] "']='" choices[key] "'"
            if (value[key] != "" && !is_optional[key])
                takers = takers "\n    [" "'" name " " long[key] "']=1" (short[key] ? " ['" name " " short[key] "']=1" : "")
        }
        options = options "'"
    }
    print "declare -g _kerntap_commands='" names "'"
    print "declare -gA _kerntap_options=(" options "\n)"
    print "declare -gA _kerntap_choices=(" values "\n)"
    print "declare -gA _kerntap_takes_value=(" takers "\n)\n"
}
