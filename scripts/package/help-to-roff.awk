# Turns the help of one command into roff. Its special characters are already escaped.

function enter(next_block) {
	if (block == "example" && next_block != "example")
		print ".EE"
	if (block != next_block && next_block != "" && next_block != "option")
		print next_block == "example" ? ".PP\n.EX" : ".PP"
	block = next_block
}

function with_bold_quotes(text,    quoted) {
	while (match(text, /`[^`]*`/)) {
		quoted = substr(text, RSTART + 1, RLENGTH - 2)
		text = substr(text, 1, RSTART - 1) "\\fB" quoted "\\fR" substr(text, RSTART + RLENGTH)
	}
	return text
}

# The list of all commands is the synopsis, and the page describes --help and --version once.
/^(Usage|Help):$/ { enter(""); is_skipping = 1 }
/^$/ { enter(""); is_skipping = 0; next }
is_skipping { next }

match($0, /^  (\\-., |    )\\-\\-[^ ]+/) {
	names = substr($0, 1, RLENGTH)
	text = substr($0, RLENGTH + 1)
	value = match(text, /^ [^ ]+/) ? substr(text, 2, RLENGTH - 1) : ""
	sub(/^( [^ ]+)? +/, "", text)
	sub(/^ +/, "", names)
	enter("option")
	print ".TP\n\\fB" names "\\fR" (value == "" ? "" : " \\fI" value "\\fR")
	print with_bold_quotes(text)
	next
}

block == "option" {
	sub(/^ +/, "")
	if (/^default:/)
		print ".br"
	print "\\&" with_bold_quotes($0)
	next
}

/^  / { enter("example"); print with_bold_quotes($0); next }

{ enter("text"); print with_bold_quotes($0) }

END { enter("") }
