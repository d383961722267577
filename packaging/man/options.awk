# Turns the options in the output of --help into man(7) paragraphs. A group's title ends with a colon.

function roff(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return text
}

/^[^ ].*:$/ {
	title = substr($0, 1, length($0) - 1)
	next
}

match($0, /^ +(-[A-Za-z](, --[a-z.-]+)?|--[a-z.-]+)/) {
	names = substr($0, 1, RLENGTH)
	help = substr($0, RLENGTH + 1)
	sub(/^ +/, "", names)
	value = match(help, /^( [A-Z]|\[=)[^ ]*/) ? substr(help, 1, RLENGTH) : ""
	help = substr(help, length(value) + 1)
	sub(/^ +/, "", help)
	if (names ~ /--(help|version)$/)
		next
	if (title != "" && title != "Options")
		print (command == "" ? ".SS " : ".PP\n") roff(title) (command == "" ? "" : ":")
	title = ""
	print ".TP"
	print "\\fB" roff(names) "\\fR" (value == "" ? "" : "\\fI" roff(value) "\\fR")
	print "\\&" roff(help)
}
