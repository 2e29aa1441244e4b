# Writes kerntap.1 and a page for each command into `folder`.

function roff(text) {
    text = replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "…", "...")
    text = replace(text, "'", "\\(aq")
    while (sub(/`/, "\\fB", text))
        sub(/`/, "\\fR", text)
    return "\\&" text
}

function put(line) {
    print line > page
}

function open_page(name, title) {
    page = folder "/" name ".1"
    put(".TH " toupper(name) " 1 \"\" \"" version "\" \"kerntap manual\"\n.nh\n.ad l")
    put(".SH NAME\n" name " \\- " substr(roff(title), 3))
}

function close_page(references) {
    put(".SH SEE ALSO\n" references "\n.PP\nThe manual is in\n.I share/doc/kerntap\nunder the folder of the installation.")
    close(page)
}

function write_option(key,    operand) {
    operand = value[key] == "" ? "" : "=\\fI" roff(value[key]) "\\fR"
    put(".TP\n" (short[key] ? "\\fB" roff(short[key]) "\\fR, " : "") "\\fB" roff(long[key]) "\\fR" \
        (is_optional[key] ? "[" operand "]" : operand))
    put(roff(meaning[key]))
}

function write_command(name,    i, count, lines) {
    open_page("kerntap-" name, summary[name])
    put(".SH SYNOPSIS\n.B kerntap " name "\n" roff(usage[name]))
    put(".SH DESCRIPTION\n" roff(summary[name] "."))
    count = split(notes[name], lines, "\n")
    for (i = 1; i < count; i++)
        put((i == 1 ? ".PP\n" : "") roff(lines[i]))
    for (i = 1; i <= option_count[name]; i++) {
        if (i == 1)
            put(".SH OPTIONS")
        write_option(name SUBSEP i)
    }
    for (i = 1; i <= example_count[name]; i++)
        put((i == 1 ? ".SH EXAMPLES\n.nf\n" : "") roff(example[name, i]) (i == example_count[name] ? "\n.fi" : ""))
    close_page(".BR kerntap (1)")
}

END {
    open_page("kerntap", substr(purpose, length("kerntap ") + 1))
    put(".SH SYNOPSIS\n.B kerntap\n.I COMMAND\n[OPTION...]\n.br\n.B kerntap \\-\\-help\n|\n.B \\-\\-version\n.SH COMMANDS")
    for (c = 1; c <= command_count; c++) {
        put(".TP\n.B " commands[c] "\n" roff(summary[commands[c]]))
        references = references ".BR kerntap\\-" commands[c] " (1)" (c < command_count ? ",\n" : "")
    }
    close_page(references)
    for (c = 1; c <= command_count; c++)
        write_command(commands[c])
}
