# Reads `kerntap --help`, then each command's help after a line "@ COMMAND". A second awk file writes one format from:
#   purpose, commands[1..command_count]
#   by command: summary, usage, option_count, example_count, notes
#   by command and number: example, short, long, value, meaning, choices, is_optional

function replace(text, from, to,    result, at) {
    for (result = ""; (at = index(text, from)); text = substr(text, at + length(from)))
        result = result substr(text, 1, at - 1) to
    return result text
}

# The words of "a|b|NAME" that are typed as they are.
function literal_choices(text,    count, parts, i, result) {
    count = split(text, parts, "|")
    for (i = 1; count > 1 && i <= count; i++)
        if (parts[i] ~ /^[a-z]/)
            result = result (result == "" ? "" : " ") parts[i]
    return result
}

function read_option(    key, word, equals) {
    key = command SUBSEP (++option_count[command])
    word = $1
    if (word ~ /^-.,$/) {
        short[key] = substr(word, 1, 2)
        word = $2
    }
    equals = index(word, "=")
    long[key] = equals ? substr(word, 1, equals - 1) : word
    value[key] = equals ? substr(word, equals + 1) : ""
    choices[key] = literal_choices(value[key])
    is_optional[key] = command == "record" && index(optional, " " long[key] " ")
    meaning[key] = substr($0, index($0, word) + length(word))
    sub(/^ +/, "", meaning[key])
}

NR == 1 { purpose = $0 }
/^@ / { command = $2; section = ""; next }
command == "" && /^  [a-z]/ {
    commands[++command_count] = $1
    summary[$1] = substr($0, index($0, " " $2 " ") + 1)
}
command == "" || $0 == "" || $0 == summary[command] { next }
/^(Usage|Examples|[A-Za-z]+ Options):$/ { section = $NF; next }
/^  / && section == "Usage:" { usage[command] = substr($0, index($0, "[")); next }
/^  / && section == "Options:" { read_option(); next }
/^  / && section == "Examples:" { example[command, ++example_count[command]] = substr($0, 3); next }
{ notes[command] = notes[command] $0 "\n" }
